"""The probe: the code that runs inside the job's own Pythons.

There this folder is put on the search path, and its files are top-level modules with the prefix `trainwatch_`. The
rest of trainwatch imports only trainwatch_layout.py.
"""
