# After https://github.com/Lightning-AI/pytorch-lightning/issues/17359
about: One suspicious batch makes rank 1 switch on autograd's anomaly detection, and nothing switches it off, so every step waits for that rank.
command: [torchrun, --standalone, --nproc_per_node=2, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: "1"}
seconds: 60
expect:
  - kind: slowdown
    cause: straggler
    role: rank
    rank: 1
