about: The next shard trickles in over HTTP for eleven seconds within one response.read(); no file grows, but bytes keep arriving on the socket.
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: '1'}
seconds: 60
expect: []
exit: 0
