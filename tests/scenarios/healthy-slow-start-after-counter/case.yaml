about: A quick numbered scan of the shards looks like steps; then an import builds its tables for twelve silent seconds before training begins.
command: [python, train.py]
needs: [torch, numpy, tqdm]
env: {OMP_NUM_THREADS: '1'}
seconds: 60
expect: []
exit: 0
