# For a batch job that nobody watches: end it when it hangs or runs out, so that it stops using its allocation.
# A file may act only when it is your own or is named: trainwatch run --config configs/unattended.yaml -- ...

on:
  stall: stop
  resource: stop # just before memory or a disk runs out

stop:
  grace: 2min # time to write a checkpoint on TERM

stall:
  after: 5min # a shared file system can hiccup for a minute or two
  at_start: 30min
  new_work: 30min
