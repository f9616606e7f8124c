# After https://github.com/ray-project/ray/issues/10416
about: The episode statistics read nan whenever no episode has ended in the window, which is for eight to ten seconds at a time; the losses and the weights stay finite.
command: [python, train.py]
needs: [torch, numpy]
env: {OMP_NUM_THREADS: "1"}
seconds: 75
expect: []
exit: 0
