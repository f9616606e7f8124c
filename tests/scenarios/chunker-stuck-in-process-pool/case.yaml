about: The text splitter backs up to the last space and then by its overlap, so at one long token it never advances, in a ProcessPoolExecutor worker.
command: [python, train.py]
needs: [numpy, tqdm]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: busy_loop
  role: child
  file: chunks.py
  function: embed_chunks
  lines: [8, 11]
