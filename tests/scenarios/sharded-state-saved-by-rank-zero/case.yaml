about: "Two ranks, started as Lightning does. Only rank 0 saves, but collecting the sharded optimizer state is a collective; rank 1 has gone on to the next step's backward."
command: ["python", "train.py"]
needs: [torch, tqdm]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 60
expect:
  - kind: stall
    cause: rank_mismatch
    role: rank
    rank: 0
    file: optim.py
    function: state_dict
    lines: [24, 24]
