"""All that trainwatch adds to the job's environment."""

import os

from trainwatch import memfd
from trainwatch.job.spawn import PACKAGE

# The layout is in probe/. What lies beyond the mapped part takes no memory until it is written.
MAPPED_BYTES = (1 << 18) + (1 << 12)
TABLE_BYTES = 1 << 21


def unbuffer(environment: dict[bytes, bytes]) -> bool:
    """Python holds back output to a pipe or file, and a healthy job would look silent. False if the user chose."""
    was_unset = b"PYTHONUNBUFFERED" not in environment
    environment.setdefault(b"PYTHONUNBUFFERED", b"1")
    return was_unset


def add_probe(environment: dict[bytes, bytes], by_line: bool) -> int:
    """Returns the table through which the probe and the watcher talk."""
    name = f"trainwatch-steps-{os.urandom(4).hex()}"
    table = memfd.create(name)
    # Allocated and sealed: writing to a mapping that has shrunk, or has no pages behind it, raises SIGBUS in the job.
    os.write(table, bytes(MAPPED_BYTES))
    try:
        os.ftruncate(table, TABLE_BYTES)
    except OSError:  # ulimit -f
        pass
    memfd.fix_size(table)
    folders = [os.fsencode(os.path.join(PACKAGE, "probe")), environment.get(b"PYTHONPATH", b"")]
    environment[b"PYTHONPATH"] = b":".join(filter(None, folders))
    environment[b"TRAINWATCH_PROBE"] = f"{os.getpid()}:{table}:{name}:{int(by_line)}".encode()
    return table
