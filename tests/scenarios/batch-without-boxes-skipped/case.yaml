about: "Two ranks under mp.spawn. Rank 0 logs that it skips a batch without boxes, so it is one all-reduce short and gathers the epoch's statistics while rank 1 is still in its last backward."
command: ["python", "train.py"]
needs: [torch]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 60
expect:
  - kind: stall
    cause: rank_mismatch
    role: rank
    rank: 0
    file: train.py
    function: epoch_mean
    lines: [45, 45]
