about: A silent job; at its second source the IterableDataset worker takes nine seconds to fill its shuffle buffer, in a while loop, before it yields again.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: '1'}
seconds: 60
expect: []
exit: 0
