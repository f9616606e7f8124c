# After https://github.com/kipoi/models/issues/67
about: The dataset finds each row by reading its interval file from the top; that is free for the small tracks, but starves the loop when the genome-wide track begins.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: "1"}
seconds: 55
expect:
  - kind: slowdown
    cause: input_pipeline
    role: dataloader_worker
    file: intervals.py
    function: read_row
