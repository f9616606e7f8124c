"""The exit statuses of `run` that are not the job's. They mean the same as those of env(1) and timeout(1)."""

STOPPED_BY_TRAINWATCH = 124
TRAINWATCH_FAILED = 125
NOT_EXECUTABLE = 126
NOT_FOUND = 127
