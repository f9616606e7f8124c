about: Two DataLoader workers read once through a 480 MB memory-mapped token file, so their RSS climbs in a straight line for the whole run; all of it is clean page cache, and private memory is flat.
command: [sh, -c, "python prepare.py && exec python train.py"]
needs: [torch, numpy, tqdm]
env: {OMP_NUM_THREADS: "1", OPENBLAS_NUM_THREADS: "1"}
seconds: 75
expect: []
exit: 0
