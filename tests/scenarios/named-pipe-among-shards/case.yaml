about: "A download tool left a named pipe among the shards. A DataLoader worker of rank 1 blocks in opening it, rank 1 waits for the batch, and rank 0 waits in backward."
command: ["sh", "-c", "sh fetch.sh && exec torchrun --standalone --local-addr=127.0.0.1 --nproc-per-node=2 train.py"]
needs: [torch, mkfifo]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 60
expect:
  - kind: stall
    cause: blocked_io
    role: dataloader_worker
    rank: 1
    file: shards.py
    function: read_records
    lines: [10, 10]
