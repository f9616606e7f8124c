about: "After training, the retrieval score is worked out query by query in Python, with a counter, while the card holds its memory and rests. Container with host pids on a two-card machine whose other card stays busy."
command: [python, train.py]
needs: [torch, gcc]
env: {OMP_NUM_THREADS: "1", CUDA_VISIBLE_DEVICES: "0"}
gpu: true
seconds: 45
expect:
  - kind: gpu_idle
    cause: cpu_phase
    role: main
    file: retrieval.py
    function: average_precision
    lines: [5, 19]
allow: [slowdown]
exit: 0
