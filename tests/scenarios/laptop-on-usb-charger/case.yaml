about: "A laptop falls back to a weak charger. The enforced power limit drops from 150 W to 45 W and clocks follow, with only the software power cap set, as it was before. One tqdm bar per epoch, and a learning-rate cut is printed at about the same time."
command: [python, train.py]
needs: [torch, tqdm, gcc]
env: {OMP_NUM_THREADS: "1"}
gpu: true
seconds: 45
expect:
  - kind: slowdown
    cause: gpu_power
    mentions: ["RTX 3080 Ti"]
allow: [gpu_fault]
exit: 0
