about: A cleaning pattern backtracks without end on one caption, inside a forked DataLoader worker's collate function.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: native_call
  role: dataloader_worker
  file: text.py
  function: is_plain
  lines: [10, 10]
