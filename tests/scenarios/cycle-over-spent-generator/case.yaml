about: The endless batch stream loops over a generator that is spent after one pass, so it spins without yielding.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: busy_loop
  role: main
  file: batches.py
  function: forever
  lines: [10, 12]
