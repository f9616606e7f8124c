"""Finds py-spy. The job's start waits for this, so it imports next to nothing."""

import os
import site
import sys


def find_py_spy() -> str | None:
    """Returns py-spy's path. It looks beside trainwatch first, because under pipx that folder is not on PATH."""
    installed = [f"{sys.prefix}/bin", os.path.dirname(sys.executable), f"{sys.prefix}/local/bin"]
    for folder in [*installed, f"{site.getuserbase()}/bin", *os.get_exec_path()]:
        if os.path.isfile(path := os.path.join(folder, "py-spy")) and os.access(path, os.X_OK):
            return os.path.abspath(path)
    return None
