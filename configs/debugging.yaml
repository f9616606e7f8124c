# For interactive work: a breakpoint or a prompt is not an incident, and a hang is reported sooner.

mute: [stall.waiting_for_input]

stall:
  after: 20s
  at_start: 2min
