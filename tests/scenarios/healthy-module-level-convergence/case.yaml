about: After printed warm-up steps, a module-level while loop iterates to a tolerance at full CPU for ten seconds; its residual falls steadily.
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: '1'}
seconds: 60
expect: []
exit: 0
