# After https://github.com/huggingface/transformers/issues/11284
about: A second leg resumes from the first leg's checkpoint, and its bar rests for eight seconds while it reads and discards the batches that were already trained on.
command: [sh, run.sh]
needs: [torch, tqdm]
env: {OMP_NUM_THREADS: "1"}
seconds: 75
expect: []
exit: 0
