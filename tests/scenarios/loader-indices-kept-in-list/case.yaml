# After https://github.com/pytorch/pytorch/issues/11201
about: After the warm-up the loop keeps each batch's index and label tensors; they came from a worker, so each holds a descriptor, and the count climbs towards 1024.
command: [sh, -c, "ulimit -n 1024 && exec python train.py"]
needs: [torch]
env: {OMP_NUM_THREADS: "1"}
seconds: 50
expect:
  - kind: resource
    cause: file_descriptors
    role: main
