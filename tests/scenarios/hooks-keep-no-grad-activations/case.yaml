# After https://github.com/meta-pytorch/opacus/issues/176
about: A held-out probe runs under no_grad with the model still in training mode, so the per-sample gradient hooks keep activations on the card that no backward pass ever takes away.
command: [python, train.py]
needs: [torch, gcc]
env: {OMP_NUM_THREADS: "1"}
gpu: true
seconds: 50
expect:
  - kind: memory_growth
    cause: gpu_memory
