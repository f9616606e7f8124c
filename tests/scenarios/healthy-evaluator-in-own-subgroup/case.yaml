about: "From multiprocessing.Process: ranks 0 and 1 train in one subgroup, while rank 2 sits for 13 s at a time in another subgroup's broadcast, waiting for weights to score."
command: ["python", "train.py"]
needs: [torch]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 75
expect: []
exit: 0
