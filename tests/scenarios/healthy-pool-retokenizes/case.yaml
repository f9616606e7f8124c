about: Between stages the main process sits in one Pool.map for ten seconds, while two workers go through 160 documents.
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: '1'}
seconds: 60
expect: []
exit: 0
