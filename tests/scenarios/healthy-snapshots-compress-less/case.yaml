# After https://github.com/google/orbax/issues/1713
about: Each background save lifts memory by over 100 MB for a moment, and the kept compressed snapshot grows by a few MB in all, as the optimizer state fills in.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: "1", MALLOC_MMAP_THRESHOLD_: "131072"}
seconds: 75
expect: []
exit: 0
