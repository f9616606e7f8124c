about: Memory jumps once when the first evaluation loads its reference set, and once more, twelve seconds later, when distillation loads the teacher's logits. It is flat before, between and after.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: "1", OPENBLAS_NUM_THREADS: "1"}
seconds: 75
expect: []
exit: 0
