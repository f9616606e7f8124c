# After https://github.com/pytorch/pytorch/issues/23900
about: After the supervised burn-in, unlabelled batches come through itertools.cycle, which keeps every one of them.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: "1"}
seconds: 50
expect:
  - kind: memory_growth
    cause: heap
    role: main
