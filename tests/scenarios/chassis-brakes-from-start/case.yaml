about: "The server asserts the power brake on a card that it does not recognise, from before the job's first step. The card is cool and fully busy at a fifth of its clock, and there is no faster past to compare with. The script prints nothing until it ends."
command: [python, train.py]
needs: [torch, gcc]
env: {OMP_NUM_THREADS: "1"}
gpu: true
seconds: 45
expect:
  - kind: gpu_fault
    cause: power
    mentions: ["A100"]
exit: 0
