about: "The launch script pauses all three ranks for a snapshot, but its resume loop drops the last line of the pid file, so rank 2 stays stopped while the others wait in backward."
command: ["bash", "run.sh"]
needs: [torch, bash]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 60
expect:
  - kind: stall
    cause: stopped
    role: rank
    rank: 2
