"""What trainwatch knows about other people's software, as data.

Each library, launcher, GPU vendor and part of the system has one file in `libraries/`, `launchers/`, `gpus/` or
`system/`. The file defines `SOFTWARE`, whose fields are described in `software.py`. To support a new library, add such
a file. Nothing else needs to change: `catalog.py` finds it, and no result depends on the order of the files.

The rest of trainwatch asks through `frames`, `errors`, `output`, `processes`, `environment` and `packages`, which
combine all the files. A fact that has no counterpart in other software, such as NVIDIA's Xid table, is a constant in
its file and is imported from there.

This package needs only the standard library, and reads nothing but its own modules. Importing one file does not load
the others, and a pattern is compiled when it is first used. `trainwatch.job` imports only
`startup_names.py`, and the job's start otherwise waits only for `job_ids.py`.
"""
