about: "Three ranks from a shell script. Each decides from its own usage counts whether to refresh the codebook, so rank 2 alone makes an extra all_gather while the others all-reduce gradients."
command: ["bash", "run.sh"]
needs: [torch, bash]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 60
expect:
  - kind: stall
    cause: rank_mismatch
    role: rank
    rank: 2
    file: quantizer.py
    function: refresh
    lines: [15, 15]
