about: For the second task the learner waits for more transitions than the replay buffer can hold, while an actor thread goes on playing and printing episodes.
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: polling
  role: main
  file: train.py
  function: wait_for_experience
  lines: [23, 24]
