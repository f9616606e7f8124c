about: A matching kernel never ends for an image with no boxes; the host spins inside the driver at 100%, and the card is 100% busy.
command: [sh, -c, "gcc -shared -fPIC driver.c -o libcuda.so.1 && exec python train.py"]
needs: [torch, gcc]
env: {OMP_NUM_THREADS: "1"}
gpu: true
seconds: 45
expect:
  - kind: stall
    cause: gpu_wait
    role: main
    mentions: ["A100"]
