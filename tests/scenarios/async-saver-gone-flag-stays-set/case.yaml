# After https://github.com/PaddlePaddle/PaddleNLP/pull/9274
about: The background checkpoint process dies on its second save and never clears the shared busy flag, so a few seconds later the third save waits for it for ever.
command: [python, train.py]
needs: [torch, numpy]
env: {OMP_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: stall
    cause: worker_died
    role: child
allow: [crash]
