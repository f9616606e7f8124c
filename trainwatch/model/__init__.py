"""Records, stacks, effects and the incident: the only on-disk contract.

Fields are only ever added, with defaults, so that what an earlier release wrote still opens.
What could not be read is None, never 0.
"""
