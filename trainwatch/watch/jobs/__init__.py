"""Finds the user's jobs on this machine, for `ps` and for the commands that take a job's pid, script or folder.

Whether a job runs is decided from /proc alone. No job is signalled, traced or paused, and a process or a mount that
hangs costs only its own details.
"""
