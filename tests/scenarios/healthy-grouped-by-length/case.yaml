about: "Batches are sorted by length within each pool, so the step time saws between 0.04 s and 0.3 s every four seconds or so, with no trend. No torch; container with host pids."
command: [python, train.py]
needs: [numpy, tqdm, gcc]
env: {OMP_NUM_THREADS: "1"}
gpu: true
seconds: 45
expect: []
exit: 0
