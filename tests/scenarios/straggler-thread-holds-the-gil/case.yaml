about: "After 16 s, the last rank starts a pure-Python thread that looks for duplicate documents. Its training thread must win back the GIL after every torch call, and rank 0 waits for it."
command: ["bash", "run.sh"]
needs: [torch, bash]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 60
expect:
  - kind: slowdown
    cause: straggler
    role: rank
    rank: 1
