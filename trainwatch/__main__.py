"""Starts the `trainwatch` command."""

import gc
import os
import sys


def main() -> None:
    # PYTHONPATH is meant for the job, and may hold a click or a yaml of another Python's. So its folders go last.
    jobs_folders = {os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry}
    sys.path.sort(key=lambda folder: folder in jobs_folders)
    is_run = sys.argv[1:2] == ["run"] or sys.argv[1:3] == ["--", "run"]
    if sys.platform == "linux" and is_run:
        from trainwatch.job import planner

        planner.fork()
        gc.disable()  # The job waits for this process, which ends before its garbage matters.
    from trainwatch.cli import main as cli

    cli.main()


if __name__ == "__main__":
    main()
