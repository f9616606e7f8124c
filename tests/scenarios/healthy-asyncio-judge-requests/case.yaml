about: For ten seconds the main thread shows only the asyncio selector, while 200 requests to a local judge are answered, four at a time.
command: [python, train.py]
needs: [numpy]
env: {OMP_NUM_THREADS: '1'}
seconds: 60
expect: []
exit: 0
