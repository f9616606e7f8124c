"""Starts the `trainwatch` command."""

import os
import sys


def main() -> None:
    # PYTHONPATH is meant for the job, and may hold a click or a yaml of another Python's. So its folders go last.
    jobs_folders = {os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry}
    sys.path.sort(key=lambda folder: folder in jobs_folders)
    from trainwatch.cli import main as cli

    cli.main()


if __name__ == "__main__":
    main()
