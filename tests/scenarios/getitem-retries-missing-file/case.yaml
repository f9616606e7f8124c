about: One sample's file is missing, and a forked DataLoader worker backs off and retries it for ever, with a warning each time.
command: [python, train.py]
needs: [torch, numpy, tqdm]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: polling
  role: dataloader_worker
  file: data.py
  function: __getitem__
  lines: [25, 32]
