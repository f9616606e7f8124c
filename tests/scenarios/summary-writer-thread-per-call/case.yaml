# After https://github.com/tensorflow/tensorflow/issues/4820
about: Once summaries begin, each one makes a new writer, whose close shuts the file but leaves its thread waiting, so threads pile up.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: "1"}
seconds: 50
expect:
  - kind: resource
    cause: threads
    role: main
