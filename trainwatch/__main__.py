"""The entry point."""

import os
import sys


def main() -> None:
    # PYTHONPATH is meant for the job, and may hold a click or a yaml of another Python's.
    jobs = {os.path.abspath(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each}
    sys.path.sort(key=lambda each: each in jobs)
    from trainwatch.cli import main as cli

    cli.main()


if __name__ == "__main__":
    main()
