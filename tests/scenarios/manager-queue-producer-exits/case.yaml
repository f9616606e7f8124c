about: The spawned producer calls sys.exit at a shard of another version, silently; training waits on a Manager queue whose server process is alive and innocent.
command: [python, train.py]
needs: [torch, numpy]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: worker_died
  mentions: [next_batch]
allow: [crash]
