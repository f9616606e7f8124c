about: Reconstructions are gathered through each seven-second epoch for an exact metric and then dropped, so the heap is a sawtooth of about 350 MB whose floor and peak do not climb.
command: [python, train.py]
needs: [torch, tqdm]
env: {OMP_NUM_THREADS: "1", OPENBLAS_NUM_THREADS: "1"}
seconds: 75
expect: []
exit: 0
