about: Clip loaders submit their frames to the pool that they run in; once a batch has as many clips as the pool has threads, all wait for tasks that cannot start.
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: deadlock
  role: main
  file: clips.py
  function: load_clip
  lines: [18, 18]
