about: Training ends and says so, but the non-daemon plotting process was never sent its sentinel, so the interpreter waits for it.
command: [python, train.py]
needs: [torch, tqdm]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: exit_hang
  role: child
  file: plots.py
  function: draw_curves
  lines: [3, 3]
