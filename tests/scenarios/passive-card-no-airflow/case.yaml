about: "The second of two passively cooled T4s loses its airflow and throttles for heat. Seen from a container (host pids) on a 470 driver, without torch; the only output is one Keras-like line per short epoch. The first card is busy with someone else's healthy job."
command: [python, train.py]
needs: [numpy, gcc]
env: {OMP_NUM_THREADS: "1", CUDA_VISIBLE_DEVICES: "1"}
gpu: true
seconds: 45
expect:
  - kind: slowdown
    cause: gpu_thermal
    mentions: ["T4"]
  - kind: gpu_fault
    cause: thermal
    mentions: ["T4"]
exit: 0
