about: Keep-last-two pruning removes old model files but not the optimizer files beside them, so a 480 MB checkpoint volume fills in a rising sawtooth.
command: [unshare, -rm, sh, -c, "mkdir -p checkpoints && mount -t tmpfs -o size=480m volume checkpoints && exec python train.py"]
needs: [torch, unshare]
env: {OMP_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: resource
    cause: disk
    mentions: ["checkpoints"]
