about: One torch.save call takes ten seconds, blocked on a pipe to a rate-limited copier; the file on the volume grows all the while.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: '1'}
seconds: 60
expect: []
exit: 0
