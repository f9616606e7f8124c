# After https://github.com/ultralytics/yolov5/issues/6002
about: A silent job starts with no loader workers, then runs eight with twelve decoding threads each; its processes, threads and descriptors jump once, are renewed when augmentation is switched off, and do not keep rising.
command: [python, train.py]
needs: [torch, numpy]
env: {OMP_NUM_THREADS: "1"}
seconds: 75
expect: []
exit: 0
