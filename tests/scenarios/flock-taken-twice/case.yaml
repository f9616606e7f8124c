about: Saving holds the checkpoint folder's flock, and pruning, which it calls once there are enough files, asks for the same lock through a second descriptor.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: deadlock
  role: main
  file: store.py
  function: exclusive
  lines: [14, 14]
