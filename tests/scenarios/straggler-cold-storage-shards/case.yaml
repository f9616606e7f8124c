about: "After 16 s, rank 1 reaches volumes that lie in the cold tier, and its DataLoader worker waits for each. Rank 1 waits for batches and rank 0 waits in backward; nobody uses more CPU."
command: ["python", "train.py"]
needs: [torch, tqdm]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 60
expect:
  - kind: slowdown
    cause: straggler
    rank: 1
