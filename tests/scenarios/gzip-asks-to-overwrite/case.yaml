about: On a terminal that nobody types into, the second checkpoint's gzip asks whether to overwrite the first, and training waits for it.
command: [python, session.py, python, train.py]
needs: [numpy, gzip]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: waiting_for_input
  role: child
  mentions: [gzip]
