about: The loop waits on a future for ten seconds while a background thread re-encodes the corpus for hard negatives, block by block.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: '1'}
seconds: 60
expect: []
exit: 0
