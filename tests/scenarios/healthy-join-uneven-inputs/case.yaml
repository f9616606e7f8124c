about: "Two ranks, started as Lightning does. Rank 0, which owns the progress bar, runs out of data 13 s before rank 1 and shadows its all-reduces inside Join; a short second phase follows."
command: ["python", "train.py"]
needs: [torch, tqdm]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 75
expect: []
exit: 0
