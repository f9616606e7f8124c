about: One environment process raises on an unknown level; the parent still holds the child's end of the pipe, so recv never sees the end of file.
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: worker_died
  mentions: [step_wait]
allow: [crash]
