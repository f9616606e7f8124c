"""Reads facts about the job and the machine. Any read may fail or hang, and no threshold for an incident is here.

`sensor.py` defines a periodic sensor, and `registry.py` lists them. The other modules are the readers that the sensors
use, and those that gather evidence when the engine asks for it.
"""
