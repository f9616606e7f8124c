# After https://github.com/OpenPipe/ART/pull/429
about: A round with an odd number of sequences leaves one result uncollected, so the next round's join on the results queue waits while the trainer thread waits for new input.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: stall
    cause: deadlock
    role: main
    file: service.py
