about: A pool of 96 reader threads, each with its own open shard, starts on demand during the first three seconds; each evaluation adds a pool of 80 more and shuts it down. Threads and descriptors come back to the same level.
command: [sh, -c, "ulimit -n 1024 && exec python train.py"]
needs: [numpy]
env: {OMP_NUM_THREADS: "1", OPENBLAS_NUM_THREADS: "1"}
seconds: 75
expect: []
exit: 0
