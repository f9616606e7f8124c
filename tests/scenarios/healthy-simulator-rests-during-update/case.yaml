# After https://github.com/Unity-Technologies/ml-agents/issues/5786
about: Whenever the PPO buffer is full, the simulator process waits on its pipe and the step counter rests for seven seconds, while the trainer makes its gradient steps in silence.
command: [python, train.py]
needs: [torch, numpy]
env: {OMP_NUM_THREADS: "1"}
seconds: 75
expect: []
exit: 0
