about: "The job has one MIG slice of an A100, which reports no utilisation and refuses memory queries on the parent. Another tenant starts in a sibling slice and drives the shared power to its cap; the job's pace hardly moves."
command: [python, train.py]
needs: [torch, tqdm, gcc]
env: {OMP_NUM_THREADS: "1", CUDA_VISIBLE_DEVICES: "MIG-4b9d07e2-61c5-5a38-9f10-c7e2a35d8b64"}
gpu: true
seconds: 45
expect: []
exit: 0
