"""Detects a job that makes no progress, and finds the culprit by following waits from the training loop.

- When: `rule` sets the time limits, `dump_schedule` asks for stack dumps, and `confirmation` waits until they agree.
- Whether a thread makes progress: `motion`, with `spin` for endless loops and `samples` to compare two stack dumps.
- What a thread waits for: `classify` picks one of `locks`, `threads`, `workers`, `io_waits`, `pipes`, `ranks` and
  `gpu_wait`. Each passes the awaited threads back to `wait_graph`, or returns a `Diagnosis` (see `suspect`).
- Where the waits end: `busy` (it computes or sleeps), `deaths` (it has died), `shutdown` (Python is exiting) and
  `no_stacks` (only the kernel's view is known).
- What the user reads: each `Diagnosis` has its own headline and advice. `explain` makes an incident of it, and
  `stack_groups` lists where every thread is.
"""
