"""Starts the job and stands in for it: output, signals, exit status.

    front         the process that the shell started; parent of the other four
    ├─ job        in front's process group, with its stdin and descriptors
    ├─ relay      one for each pipe or terminal: copies the output on, and a copy to the analyser
    ├─ witness    in the same group; tells front whether a signal reached the job already
    └─ analyser   in a session of its own; everything else that trainwatch does

The job finishes, with its output, whichever one of the others is killed or frozen. Only the standard library is
used here, and as little of it as will do: these processes stay for the whole run.
"""
