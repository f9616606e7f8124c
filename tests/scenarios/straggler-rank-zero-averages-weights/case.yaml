about: "From step 160, rank 0 alone keeps a running average of the weights and recalibrates it at every step. The other two ranks wait for it in backward."
command: ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=3", "train.py"]
needs: [torch]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 60
expect:
  - kind: slowdown
    cause: straggler
    role: rank
    rank: 0
    file: averaging.py
    function: calibrate
    lines: [18, 21]
