# For work at the keyboard: a breakpoint or a prompt is meant, and a hang should show soon.

mute: [stall.waiting_for_input]

stall:
  after: 20s
  at_start: 2min
