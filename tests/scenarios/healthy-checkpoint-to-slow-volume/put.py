"""Copies stdin to the shared volume, within our bandwidth share."""
import sys
import time

with open(sys.argv[1], "wb", buffering=0) as out:
    while block := sys.stdin.buffer.read(1 << 17):
        out.write(block)
        time.sleep(0.08)
