about: One evaluation episode runs in real time for twelve silent seconds in a while-not-done loop; the simulator's clock and the return move on.
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: '1'}
seconds: 60
expect: []
exit: 0
