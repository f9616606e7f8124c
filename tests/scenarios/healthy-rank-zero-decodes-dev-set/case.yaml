about: "Under mp.spawn, rank 0 decodes the validation set in silence for 13 s while rank 1 waits at a barrier; then training goes on."
command: ["python", "train.py"]
needs: [torch]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 75
expect: []
exit: 0
