about: One forked DataLoader worker builds a cache under a file lock for ten seconds; the other waits for the lock, and the main process for both.
command: [python, train.py]
needs: [torch, numpy, tqdm]
env: {OMP_NUM_THREADS: '1'}
seconds: 60
expect: []
exit: 0
