"""Starts the run and keeps its stdin for control commands."""
import subprocess
import sys

job = subprocess.Popen([sys.executable, "-u", "train.py"], stdin=subprocess.PIPE)
sys.exit(job.wait())
