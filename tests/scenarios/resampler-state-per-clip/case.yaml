about: A ctypes wrapper makes a C resampler for every clip and never destroys it, so both persistent DataLoader workers grow by malloc'd memory that no Python object holds.
command: [sh, -c, "gcc -O1 -shared -fPIC -o libresample.so resample.c && exec python train.py"]
needs: [torch, numpy, gcc]
env: {OMP_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: memory_growth
    cause: heap
    role: dataloader_worker
