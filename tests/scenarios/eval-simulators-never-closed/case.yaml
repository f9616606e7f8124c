about: Every evaluation starts two simulator processes and never closes them; each is small and constant, but there are ever more.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: memory_growth
    cause: process_count
    mentions: ["simulator"]
allow: [resource]
