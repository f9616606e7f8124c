about: "Twice, 4.5 s of validation on the card without any output is followed by a 3 s checkpoint with the card at rest. One printed line in ten steps, so the log goes quiet for over 8 s."
command: [python, train.py]
needs: [torch, gcc]
env: {OMP_NUM_THREADS: "1"}
gpu: true
seconds: 45
expect: []
exit: 0
