# After https://github.com/dmlc/decord/issues/279
about: The native clip reader never frees its audio buffer, so both DataLoader workers grow once the clips with sound begin.
command: [sh, -c, "gcc -O1 -shared -fPIC avreader.c -o libavreader.so && exec python train.py"]
needs: [torch, gcc, tqdm]
env: {OMP_NUM_THREADS: "1"}
seconds: 50
expect:
  - kind: memory_growth
    cause: heap
    role: dataloader_worker
