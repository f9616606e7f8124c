# After https://github.com/huggingface/transformers/issues/17089
about: Training fits, but evaluation concatenates every batch's full logits on the card and runs out of its memory within seconds.
command: [python, train.py]
needs: [torch, gcc, tqdm]
env: {OMP_NUM_THREADS: "1"}
gpu: true
seconds: 45
exit: 1
expect:
  - kind: crash
    cause: gpu_oom
    role: main
allow: [memory_growth]
