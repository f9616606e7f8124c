about: "The schedule announces a larger image size at epoch 4 and a larger batch at epoch 6. Each about doubles the step time for good; the first leaves the number of steps per epoch as it was."
command: [python, train.py]
needs: [torch, gcc]
env: {OMP_NUM_THREADS: "1"}
gpu: true
seconds: 45
expect: []
exit: 0
