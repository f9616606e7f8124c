"""Turns records into effects, with no clock and no I/O. engine.py has the order of the steps."""
