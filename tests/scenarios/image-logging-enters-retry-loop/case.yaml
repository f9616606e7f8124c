# After https://github.com/wandb/wandb/issues/6625
about: The tracking server starts to fail, and the call that logs sample images says so once and then backs off and retries without limit.
command: [python, train.py]
needs: [torch, tqdm, numpy]
env: {OMP_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: stall
    cause: polling
    role: main
    file: reporting.py
    function: post
    lines: [9, 22]
