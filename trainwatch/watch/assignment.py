"""What the command line hands to a watcher. The job's start waits for this module, so it imports little."""

import msgspec

from trainwatch.config.settings import Settings


class Assignment(msgspec.Struct):
    """Holds the watcher's arguments. It is never stored."""

    command: list[str]  # Under `run` it still has its secrets, which the watcher learns from it.
    settings: Settings
    run: bytes | None  # This is the run folder, whose path need not be UTF-8.
    py_spy: bytes | None
    quiet: bool
    probe: bool = False
    job_id: str | None = None
    is_one_job: bool = False
    is_later_task: bool = False
    is_folder_shared: bool = True  # Other watchers of the job would see its files in time.
    output_sizes: dict[int, int] = {}  # This maps each output file's inode to its size before the job began.
