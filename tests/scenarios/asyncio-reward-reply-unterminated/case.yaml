about: The reward server's reply to an empty completion lacks its newline, so the asyncio client waits on the socket for the rest of the line.
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- {kind: stall, cause: blocked_io, role: main}
