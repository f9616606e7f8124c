about: A GPU-bound job spends nearly all its time spinning inside the driver, once for nine seconds on end while it samples images.
command: [sh, -c, "gcc -shared -fPIC driver.c -o libcuda.so.1 && exec python train.py"]
needs: [torch, gcc]
env: {OMP_NUM_THREADS: "1"}
gpu: true
seconds: 60
expect: []
exit: 0
