"""Defines the data that all other packages share, including every format that is stored on disk.

Fields are only ever added, with defaults, so that what an earlier release wrote still opens.
A value that could not be read is None, never 0.
"""
