about: "On a four-card server the script picks card 2 itself. A colleague's notebook, which has held memory there idly from the start, begins to compute and takes over half of the card. Other cards have their own busy users. Progress goes only to a log file."
command: [python, train.py]
needs: [torch, gcc]
env: {OMP_NUM_THREADS: "1"}
gpu: true
seconds: 45
expect:
  - kind: slowdown
    cause: gpu_contention
    mentions: ["3644019"]
exit: 0
