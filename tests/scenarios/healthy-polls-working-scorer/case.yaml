about: The loop polls a scoring subprocess with sleep, printing the same line, for ten seconds, while the scorer works through its files.
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: '1'}
seconds: 60
expect: []
exit: 0
