"""Reads and writes a run's folder: its incidents and its recording. The engine never waits for any of it.

Only a file that `ownership.py` knows as ours is ever deleted or written over.
"""
