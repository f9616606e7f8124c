about: "Rank 1 raises on a truncated JSON record. torchrun restarts both ranks, they resume at the next epoch's data, and the job ends with status 0. The crash is the one incident; the pause of the restart is no stall."
command: ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", "--max-restarts=2", "train.py"]
needs: [torch]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 75
expect:
  - kind: crash
    cause: exception
    role: rank
    rank: 1
    file: records.py
    function: load_block
    mentions: ["JSONDecodeError"]
    lines: [16, 16]
exit: 0
