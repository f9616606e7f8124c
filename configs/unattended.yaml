# For a batch job: stop it when it hangs or is about to reach a limit, so that it frees its allocation.
# Use it with: trainwatch run --config configs/unattended.yaml -- python train.py

on:
  stall: stop
  resource: stop # just before memory or a disk runs out

stop:
  grace: 2min # time to write a checkpoint after SIGTERM

stall:
  after: 5min # a shared file system can hang for a minute or two
  at_start: 30min
  new_work: 30min
