about: A producer hands batches over in named shared memory; both sides close each block and neither unlinks it, so a 512 MB /dev/shm fills with files that no process maps.
command: [unshare, -rm, sh, -c, "mount -t tmpfs -o size=512m shm /dev/shm && exec python train.py"]
needs: [numpy, unshare]
env: {OMP_NUM_THREADS: "1", OPENBLAS_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: resource
    cause: shm
    mentions: ["/dev/shm"]
allow: [memory_growth]
