about: "Each epoch is followed by 7.5 s of validation with a bar of its own, whose items take five times as long as a training step. The optimizer rests meanwhile, but the card is busy."
command: [python, train.py]
needs: [torch, tqdm, gcc]
env: {OMP_NUM_THREADS: "1"}
gpu: true
seconds: 45
expect: []
exit: 0
