about: Each update, a forked actor fills a new anonymous shared mapping; the learner keeps a view of each one's rewards for its running mean, so none is ever unmapped. Nothing shows in /dev/shm or in the descriptors.
command: [python, learner.py]
needs: [numpy]
env: {OMP_NUM_THREADS: "1", OPENBLAS_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: memory_growth
    cause: shared_memory
    role: main
