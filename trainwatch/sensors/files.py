"""Reads the job's source and config files."""

from pathlib import Path

MAX_SOURCE_SIZE = 2 << 20  # This covers any hand-written file, and bounds the cost of a generated one.


def read_text_file(path: str | Path) -> str:
    """Returns the start of a text file, or "" if it cannot be read."""
    try:
        with open(path, errors="replace") as file:
            return file.read(MAX_SOURCE_SIZE)
    except (OSError, ValueError):
        return ""
