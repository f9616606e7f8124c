about: Pool workers memoise what they render and gain about 80 MB each, but maxtasksperchild replaces them every five seconds; new process ids keep coming, and neither their number nor the job's peak memory rises.
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: "1", OPENBLAS_NUM_THREADS: "1"}
seconds: 75
expect: []
exit: 0
