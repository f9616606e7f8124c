about: "Once the replay buffer is full, each new transition searches the whole buffer in Python for the one to drop, and steps take several times as long. Progress is Hugging Face style dictionaries without a step number."
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: slowdown
    cause: code
    role: main
    file: replay.py
    function: least_useful
    lines: [18, 23]
exit: 0
