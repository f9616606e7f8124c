about: "Rank 0 sleeps in a socket read, since the tracking server never acknowledges an artifact. Rank 1 only waits for it, but at 100% CPU inside a native all-reduce, as with NCCL."
command: ["bash", "run.sh"]
needs: [torch, gcc, bash]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo", PYTHONPATH: "env/site-packages"}
seconds: 60
expect:
  - kind: stall
    cause: ["blocked_io", "deadlock"]
    role: rank
    rank: 0
    file: tracking.py
    function: post
    lines: [13, 13]
