about: A tokenised corpus is held as Python lists of ints; forked DataLoader workers touch their reference counts and so copy the pages, while every process's RSS stays flat.
command: [python, train.py]
needs: [torch, numpy, tqdm]
env: {OMP_NUM_THREADS: "1"}
seconds: 50
expect:
  - kind: memory_growth
    cause: copy_on_write
    role: dataloader_worker
