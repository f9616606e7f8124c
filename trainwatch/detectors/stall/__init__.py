"""Finds the culprit of a stall by following waits, from the training loop to the thread that waits for nobody.

`survey` chooses the trail for each thread. `threads`, `workers`, `streams` and `code` each follow one sort of wait,
`deaths` words a wait for what has ended, `blind` does without stacks, and `shutdown` words a Python at its end.
`verdict` writes the incident.
"""
