about: "A job confined to one core starts three children of its own to render preview videos. They never finish in time, and the trainer, whose work per step is unchanged, waits for the core. No torch, no card."
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: slowdown
    cause: cpu_contention
exit: 0
