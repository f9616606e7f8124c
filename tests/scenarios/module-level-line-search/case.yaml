about: In a script with no functions, the search for a step size can never be satisfied once a missing reading makes its target NaN; it computes with NumPy for ever.
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: busy_loop
  role: main
  file: train.py
  function: <module>
  lines: [15, 20]
