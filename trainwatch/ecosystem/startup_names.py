"""The few names that are needed before the job starts, when every import delays it. This module imports nothing."""

SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "fish", "csh", "tcsh", "ash"})
# This process starts a job's tasks and sends them Slurm's signals. It leaves some time between SIGTERM and SIGKILL.
SLURM_STEP_DAEMON = "slurmstepd"
# These name trainwatch's own helpers, and stand in their command lines where a script would.
RELAY, WITNESS, DEPUTY = "output-relay", "signal-witness", "signal-deputy"
