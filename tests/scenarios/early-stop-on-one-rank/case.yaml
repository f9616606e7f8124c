about: "Early stopping looks at each rank's own validation shard, so rank 1 quietly exits with status 0. torchrun keeps waiting, and rank 0 spins at 100% CPU in a native all-reduce, as with NCCL."
command: ["sh", "-c", "gcc -O2 -shared -fPIC -o env/site-packages/hostccl/libhostccl.so native/ccl.c && exec torchrun --standalone --local-addr=127.0.0.1 --nproc-per-node=2 train.py"]
needs: [torch, gcc]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo", PYTHONPATH: "env/site-packages"}
seconds: 60
expect:
  - kind: stall
    cause: worker_died
    role: rank
    rank: 1
