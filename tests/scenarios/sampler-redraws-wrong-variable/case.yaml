# After https://github.com/pmixer/SASRec.pytorch/issues/42
about: A home-made sampler process meets a user with one interaction and redraws into the wrong variable for ever; the silent training loop waits on its queue.
command: [python, train.py]
needs: [torch, numpy]
env: {OMP_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: stall
    cause: busy_loop
    role: child
    file: sampler.py
    function: sample
    lines: [8, 9]
