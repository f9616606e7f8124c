about: An augmentation round-trips each sample through a mkstemp file and removes it, but drops the descriptor; the DataLoader workers head for the limit of 1024 while the main process stays level.
command: [sh, -c, "ulimit -n 1024 && exec python train.py"]
needs: [torch, numpy, tqdm]
env: {OMP_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: resource
    cause: file_descriptors
    role: dataloader_worker
    mentions: ["transcode"]
