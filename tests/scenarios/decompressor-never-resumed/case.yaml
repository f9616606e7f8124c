about: A governor pauses the xz that feeds training while a checkpoint is written, and an early return skips the resume. A heartbeat goes on printing.
command: [python, train.py]
needs: [numpy, xz]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: stopped
  role: child
  mentions: [xz]
