about: "Two ranks from multiprocessing.Process, printing nothing per step. Batching by token budget gives them different numbers of batches, so one all-reduces while the other is at the epoch's barrier. Neither is more wrong, so no rank is expected."
command: ["python", "train.py"]
needs: [torch]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 60
expect:
  - kind: stall
    cause: rank_mismatch
