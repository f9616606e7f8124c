sample_interval: 0.25s
stall:
  after: 5s
  usual_steps: 10
  at_start: 25s
  new_work: 20s
loss:
  hold: 6s
growth:
  from: 50MB
  from_count: 64
  hold: 12s
  patience: 13s
  disk_horizon: 12min
  variables: true
speed:
  baseline: 6s
  hold: 6s
  slower_by: 0.15
  remember: true
gpu:
  enabled: true
output:
  pattern: ''
stacks:
  enabled: true
  native: true
ranks:
  interval: 0.5s
  flight_recorder: true
stop:
  grace: 4s
restart:
  budget: 3
  wait: 1s
telling:
  finish: false
  exec_timeout: 60s
  at_exit: 20s
metrics:
  file: ''
  listen: ''
recording:
  max_size: 200MB
mute:
- gpu_idle
'on':
  stall: restart
notify: []
exec: ./page.sh
