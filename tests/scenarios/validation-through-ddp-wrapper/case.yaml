# After https://github.com/pytorch/pytorch/issues/54059
about: Rank 0 alone validates through the DDP wrapper, whose forward broadcasts the BatchNorm buffers, while rank 1 has gone on to the barrier.
command: [torchrun, --standalone, --nproc_per_node=2, train.py]
needs: [torch, tqdm]
env: {OMP_NUM_THREADS: "1"}
seconds: 55
expect:
  - kind: stall
    cause: rank_mismatch
    role: rank
    rank: 0
    file: train.py
    function: validate
    lines: [20, 20]
