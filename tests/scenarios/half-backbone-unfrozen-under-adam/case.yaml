# After https://github.com/afiaka87/glide-finetune/issues/5
about: The half-precision backbone is unfrozen part way through; Adam's epsilon rounds to zero in fp16, and the loss is NaN from the next step on.
command: [python, train.py]
needs: [torch, tqdm]
env: {OMP_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: loss
    cause: non_finite
