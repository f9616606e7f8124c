# Every setting, at its default. Use a copy with --config FILE; docs/settings.md says where else one is found.

sample_interval: 2s # how often processes and output are read

stall:
  after: 60s # no progress for this long is a stall...
  usual_steps: 10 # ...or for this many usual steps, if that is longer
  at_start: 10min # the same, before the first step
  new_work: 5min # the same, for a wait that the outside world may end, or a long call that no step makes

loss:
  hold: 3min # a climb counts once it has lasted this long; NaN after half of it

growth:
  from: 256MB # memory or a disk must rise by this much...
  from_count: 64 # ...and descriptors, threads or processes by this many
  hold: 6min # for at least this long, unless the limit is closer than that
  patience: 3h # and for at most this long, however far away the limit is
  disk_horizon: 6h # a disk counts only if it will be full within this time
  variables: true # have the probe measure the job's containers, to name the one that grows

speed:
  baseline: 3min # steady work for this long is the yardstick
  hold: 3min # a slowdown, or a throttled or idle card, counts once it has lasted this long
  slower_by: 0.15 # the least that counts; twice this against earlier runs
  remember: true # keep each command's pace, to compare the next run with

gpu:
  enabled: true # false: NVML is never loaded

output:
  pattern: "" # for output that is misread, such as 'it=(?P<step>\d+) L=(?P<loss>\S+)'

stacks:
  enabled: true # false: no py-spy at all, and verdicts without lines
  native: true # on a confirmed native_call, pause the process briefly to name the operator

ranks:
  interval: 5s # between the digests that a job's watchers write to their shared folder
  flight_recorder: true # false: the probe starts no thread to read gloo's last collectives

stop:
  after: 10min # a stall that something may yet end is acted on only after this long without progress
  grace: 30s # between TERM and KILL

restart:
  budget: 3 # how often `restart` may start the job again
  wait: 10s # before the first restart; it doubles each time

telling:
  finish: false # true: also notify when the job ends
  exec_timeout: 60s
  at_exit: 20s # how long the exit waits for messages and the command

metrics:
  file: "" # for node_exporter's textfile collector
  listen: "" # a port on loopback, or HOST:PORT

recording:
  max_size: 200MB

mute: [] # kinds or causes that open no incident, such as stall.waiting_for_input

on: {} # what to do about a confident verdict, such as `stall: stop`

notify: [] # URLs: a webhook, or any that apprise knows

exec: "" # a shell command, which gets each incident as a file
