about: "Weights go to the card, which then rests for 9 s while the model is compiled on the CPU. The first steps are slow, boost clocks settle by 7% under the ordinary power cap, and later one flicker of the slowdown bit comes with 2.5 s of slow steps."
command: [python, train.py]
needs: [torch, gcc]
env: {OMP_NUM_THREADS: "1"}
gpu: true
seconds: 45
expect: []
exit: 0
