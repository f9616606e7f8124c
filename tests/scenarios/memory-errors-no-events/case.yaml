about: "An old V100 with errors from earlier in its life gets two new uncorrectable ones in mid-run. The 470 driver in this container offers no events, so only the counters tell; the job dies a few seconds later of a vague cuDNN error. No torch."
command: [python, train.py]
needs: [numpy, tqdm, gcc]
env: {OMP_NUM_THREADS: "1"}
gpu: true
seconds: 45
expect:
  - kind: gpu_fault
    cause: ecc
    mentions: ["V100"]
allow: [crash]
exit: 1
