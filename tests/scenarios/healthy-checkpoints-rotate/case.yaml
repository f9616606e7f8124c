about: A 29 MB checkpoint is written every two seconds to a 150 MB volume; only the last three are kept, so use levels off at about 60% after the third and peaks below 80% during a save.
command: [unshare, -rm, sh, -c, "mkdir -p ckpt && mount -t tmpfs -o size=150m volume ckpt && exec python train.py"]
needs: [torch, unshare]
env: {OMP_NUM_THREADS: "1", OPENBLAS_NUM_THREADS: "1"}
seconds: 75
expect: []
exit: 0
