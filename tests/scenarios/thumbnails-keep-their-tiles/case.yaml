about: NumPy only. A small crop of each step's tile is saved for a final report, but the crop is a view and keeps the whole tile alive; a bigger but constant array sits beside it.
command: [python, fit.py]
needs: [numpy]
env: {OMP_NUM_THREADS: "1", OPENBLAS_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: memory_growth
    cause: heap
    role: main
    mentions: ["previews"]
