about: Between epochs the model writes a sample token by token in a while loop, for eleven silent seconds; the token list grows towards its limit.
command: [python, train.py]
needs: [torch, tqdm]
env: {OMP_NUM_THREADS: '1'}
seconds: 60
expect: []
exit: 0
