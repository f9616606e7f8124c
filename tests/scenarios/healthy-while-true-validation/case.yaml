about: Validation is an unannounced while-True loop over an iterator, with its tallies kept on a meter object, and is silent for ten seconds.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: '1'}
seconds: 60
expect: []
exit: 0
