about: One of three spawned simulators meets a bad state and stops itself so that a debugger can attach; the trainer waits on its pipe.
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- {kind: stall, cause: stopped, role: child}
