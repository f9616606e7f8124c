about: Each short epoch takes a fixed number of batches from a new endless background iterator, whose eight threads then wait for ever on a full queue. Progress goes only to a log file.
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: "1", OPENBLAS_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: resource
    cause: threads
    role: main
    mentions: ["prefetch"]
