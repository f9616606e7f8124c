about: At a new shape, the script compiles one kernel variant after another with gcc for ten silent seconds, then goes on training.
command: [python, train.py]
needs: [numpy, tqdm, gcc]
env: {OMP_NUM_THREADS: '1'}
seconds: 60
expect: []
exit: 0
