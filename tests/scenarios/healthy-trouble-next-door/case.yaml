about: "In a container with host pids the script itself picks card 2 of four, so only the memory that appears tells which is the job's. Card 0 overheats under another user, card 1 gets Xid 48 and new memory errors, card 3 falls off the bus. The job's own card has old errors from before the run, and is fine."
command: [python, train.py, --gpu, "2"]
needs: [numpy, gcc]
env: {OMP_NUM_THREADS: "1"}
gpu: true
seconds: 45
expect: []
exit: 0
