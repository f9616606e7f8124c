# After https://github.com/huggingface/Math-Verify/issues/65
about: The policy samples a tower of powers as its answer, and the reward function's exact evaluation never leaves one big-integer power.
command: [python, train.py]
needs: [torch, tqdm]
env: {OMP_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: stall
    cause: native_call
    role: main
    file: grading.py
    function: value_of
    lines: [13, 13]
