about: "The job's card, chosen by a UUID prefix among four, raises Xid 119. A second later every query on it hangs, and the job waits for the card for good. The other cards still answer."
command: [python, train.py]
needs: [torch, gcc]
env: {OMP_NUM_THREADS: "1", CUDA_VISIBLE_DEVICES: "GPU-7c1e52d0"}
gpu: true
seconds: 45
expect:
  - kind: gpu_fault
    cause: ["xid", "lost"]
    mentions: ["Xid 119", "GPU-7c1e52d0-93ab-4f17-b6c2-0d5a8e41f3b9"]
allow: [stall]
