# After https://github.com/MLOPTPSU/FedTorch/issues/4
about: Each federated round closes its batch feeder early, and the feeder prints a BrokenPipeError traceback and ends with status 0; one such traceback is the job's last output, and every round is trained in full.
command: [python, train.py]
needs: [torch, numpy]
env: {OMP_NUM_THREADS: "1"}
seconds: 75
expect: []
exit: 0
