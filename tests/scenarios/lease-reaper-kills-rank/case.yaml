about: "Only rank 0 renews its lease, so a housekeeping script sends rank 1 SIGKILL. Rank 0 then dies of the closed connection, and its traceback is all that the output shows."
command: ["sh", "-c", "python leases.py > leases.log 2>&1 & exec python train.py"]
needs: [torch]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 60
expect:
  - kind: crash
    cause: killed
    role: rank
    rank: 1
exit: 1
