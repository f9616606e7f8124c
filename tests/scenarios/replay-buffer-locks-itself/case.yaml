about: "Three ranks under mp.spawn. Rank 1's replay buffer fills first, and eviction takes the lock that add already holds; the others wait in backward. Progress goes only to a log file."
command: ["python", "train.py"]
needs: [torch]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 60
expect:
  - kind: stall
    cause: deadlock
    role: rank
    rank: 1
    file: replay.py
    function: evict
    lines: [14, 14]
