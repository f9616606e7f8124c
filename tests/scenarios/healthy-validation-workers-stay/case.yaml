# After https://github.com/ultralytics/ultralytics/pull/26238
about: The first validation starts workers that are kept, with their prefetched batches, so shared memory steps up once by about 150 MB and then stays level through two more epochs.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: "1"}
seconds: 75
expect: []
exit: 0
