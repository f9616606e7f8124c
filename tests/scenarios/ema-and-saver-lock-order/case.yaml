about: The saver thread takes the EMA lock and then the weights lock, the training step takes them the other way round, and they meet.
command: [python, train.py]
needs: [torch, tqdm]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: deadlock
  role: main
  mentions: [snapshot, train_step]
