about: A recursive SQL query climbs a label tree that has a cycle, in the prefetch thread; the main thread waits on the queue and a heartbeat prints.
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: native_call
  role: main
  file: taxonomy.py
  function: depth
  lines: [18, 18]
