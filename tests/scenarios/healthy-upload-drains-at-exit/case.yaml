about: The main program is over, and the interpreter waits eleven seconds for a non-daemon thread that uploads the queued artifacts one by one.
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: '1'}
seconds: 60
expect: []
exit: 0
