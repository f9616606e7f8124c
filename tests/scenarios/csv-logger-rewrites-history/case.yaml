# After https://github.com/Lightning-AI/pytorch-lightning/issues/17725
about: The CSV logger rewrites its whole history at each step; once per-class scores are logged after the warm-up, that takes ever longer.
command: [python, train.py]
needs: [torch, tqdm]
env: {OMP_NUM_THREADS: "1"}
seconds: 55
expect:
  - kind: slowdown
    cause: code
    role: main
    file: csv_logger.py
    function: save
