about: A replay buffer of fixed length takes 350 MB in a straight line during the first eight seconds of training, then drops its oldest entry for each new one and stays level. The log shows how full it is.
command: [python, train.py]
needs: [torch, numpy]
env: {OMP_NUM_THREADS: "1", OPENBLAS_NUM_THREADS: "1"}
seconds: 75
expect: []
exit: 0
