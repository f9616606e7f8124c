"""Starts the job, and passes on its output, its signals and its exit status. These are the processes of a run:

    front         the process that the shell started; parent of the others
    ├─ planner    reads the command line and makes the run's folder; it is gone when the job starts
    ├─ job        with front's stdin and descriptors; in front's process group, or on a terminal in its own
    ├─ relay      one for each pipe or terminal: copies the output on, and a copy to the analyser
    ├─ witness    in front's group; tells front whether a signal was sent to the whole group
    ├─ deputy     in the job's group, where that is its own; tells front which signals came there
    └─ analyser   in a session of its own; everything else that trainwatch does

The job finishes, with its output, whichever one of the others is killed or frozen. Only the standard library is
used here, and as little of it as will do: these processes stay for the whole run.
"""
