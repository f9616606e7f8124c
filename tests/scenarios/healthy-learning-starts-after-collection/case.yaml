# After https://github.com/DLR-RM/stable-baselines3/issues/1212
about: DQN first only collects transitions, under a bar of its own, and then learns under a second bar with another total at a fifth of the rate.
command: [python, train.py]
needs: [torch, tqdm]
env: {OMP_NUM_THREADS: "1"}
seconds: 75
expect: []
exit: 0
