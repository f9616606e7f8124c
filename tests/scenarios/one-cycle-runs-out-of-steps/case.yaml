# After https://github.com/huggingface/accelerate/issues/874
about: The one-cycle schedule is sized without each epoch's last, short batch, so it raises near the end of the final epoch; progress and the traceback go only to a log file.
command: [sh, -c, "python -u train.py > run.log 2>&1"]
needs: [torch]
env: {OMP_NUM_THREADS: "1"}
seconds: 45
exit: 1
expect:
  - kind: crash
    cause: exception
    role: main
    file: train.py
    function: train_epoch
    lines: [17, 17]
    mentions: ["Tried to step"]
