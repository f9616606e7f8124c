about: "The second corpus of a streamed speech set was recorded at 44.1 kHz, so a hand-written prefetch thread must resample each clip, and the loop waits on its queue. No torch, no DataLoader, no card."
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: slowdown
    cause: input_pipeline
    file: audio.py
    function: resample
    lines: [11, 19]
exit: 0
