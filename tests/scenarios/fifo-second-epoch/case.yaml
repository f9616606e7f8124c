about: The shell streams the corpus into a FIFO once; in the second epoch the spawned IterableDataset worker opens it again, and no writer ever comes.
command: [bash, run.sh]
needs: [torch, tqdm, bash, mkfifo]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: blocked_io
  role: dataloader_worker
  file: stream.py
  function: __iter__
  lines: [10, 10]
