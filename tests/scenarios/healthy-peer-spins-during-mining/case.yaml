about: "Between epochs rank 0 mines hard negatives for 12 s behind a progress bar, while rank 1 waits at 100% CPU in a native barrier, as with NCCL."
command: ["sh", "-c", "gcc -O2 -shared -fPIC -o env/site-packages/hostccl/libhostccl.so native/ccl.c && exec torchrun --standalone --local-addr=127.0.0.1 --nproc-per-node=2 train.py"]
needs: [torch, gcc, tqdm]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo", PYTHONPATH: "env/site-packages"}
seconds: 75
expect: []
exit: 0
