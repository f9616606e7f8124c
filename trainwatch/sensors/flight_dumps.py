"""Finds and reads the dumps that torch's flight recorder writes when a collective times out."""

import glob
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping

from trainwatch.ecosystem.libraries import torch
from trainwatch.ecosystem.processes import is_loader_worker
from trainwatch.model.collectives import RankDump
from trainwatch.model.records import FlightDumps
from trainwatch.parse.flight_dumps import MAX_DUMP_BYTES, PICKLE_STARTS, NotADump, read_dump
from trainwatch.sensors import procfs
from trainwatch.sensors.sensor import Schedule, Sensor
from trainwatch.sensors.watched_job import WatchedJob

# In a shared folder every node finds the dumps of all. Those of a larger job are left to `scan`.
MAX_DUMPS_READ = 64
# That many dumps of the usual size take a few seconds to read.
READ_WITHIN_S = 10.0
# torch ends a rank at most 8 minutes after its dump. A much older one was asked for by hand, or is another job's.
WRITTEN_WITHIN_S = 20 * 60


class FlightDumpSensor(Sensor):
    """Looks only when a rank has ended, since the folder is often on a file server that all nodes share."""

    name = "flight recorder"
    schedule = Schedule(final_reads=1, wait_s=READ_WITHIN_S)

    def __init__(self, job: WatchedJob) -> None:
        super().__init__(job)
        self._began_at = time.time()
        self._ranks: set[int] = set()  # These are the pids of the living ranks.
        self._prefixes: dict[str, None] = {}
        self._written_at: dict[str, float] = {}  # These files were read last.

    @property
    def is_active(self) -> bool:
        return self._job.settings.ranks.flight_recorder

    def may_have_news(self) -> bool:
        messages = self._job.messages
        return self._have_processes_changed() or bool(messages and messages.has_any(["flight dumps"]))

    def read(self, sample_number: int) -> Iterator[FlightDumps]:
        for pid, environment in self._new_ranks():
            self._ranks.add(pid)
            folder = procfs.link(f"{pid}/cwd")
            self._prefixes |= {os.path.join(folder, prefix): None for prefix in torch.dump_prefixes(environment)}
        if ended := {pid for pid in self._ranks if not procfs.link(f"{pid}/exe")}:
            self._ranks -= ended
            yield from self._new_dumps()

    def _new_ranks(self) -> Iterator[tuple[int, Mapping[str, str]]]:
        """Yields ranks with their environment. The probe's includes what the script has set."""
        for process in self._job.tree.living:
            is_rank = process.rank is not None and not (is_loader_worker(process.name) or process.parent in self._ranks)
            if is_rank and process.python and process.pid not in self._ranks:
                yield process.pid, procfs.environment_of(process.pid)
        if self._job.messages:
            yield from self._job.messages.take("flight dumps", dict[str, str])

    def _new_dumps(self) -> Iterator[FlightDumps]:
        since, clean = max(self._began_at, time.time() - WRITTEN_WITHIN_S), self._job.redactor.text
        for prefix in self._prefixes:
            if written_at := _written_since(prefix, since):
                if written_at != self._written_at:
                    self._written_at = written_at
                    dumps = read_dumps(written_at if len(written_at) <= MAX_DUMPS_READ else [], clean)
                    dumps.pattern = clean(f"{prefix}*")
                    yield dumps
                return


def is_pickle(path: str) -> bool:
    """Decides whether a file that the user has named is meant as a dump. A pipe is not, and must not be read here."""
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return file.read(2) in PICKLE_STARTS
    except OSError:
        return False  # It is taken for a log, whose reader says what is wrong.


def read_dumps(paths: Iterable[str], clean: Callable[[str], str]) -> FlightDumps:
    """Reads the files. One that cannot be used is listed with the reason, since a dying rank may leave half a dump."""
    record = FlightDumps()
    for path in paths:
        try:
            record.dumps.append(_read_file(path, clean))
        except NotADump as error:
            record.unread.append(clean(f"{_printable(path)} {error}"))
        except OSError as error:
            record.unread.append(clean(f"{_printable(path)} cannot be read: {error.strerror}"))
    return record


def rank_in_name(path: str) -> int | None:
    """A dump does not say whose it is. torch ends the file's name with the rank, and a script may add a suffix."""
    number = re.search(r"(\d{1,7})(?:\.[A-Za-z]+)?$", path)
    return int(number[1]) if number else None


def _read_file(path: str, clean: Callable[[str], str]) -> RankDump:
    rank = rank_in_name(path)
    with open(path, "rb") as file:
        dump = read_dump(file.read(MAX_DUMP_BYTES + 1), rank or 0, clean)
    if rank is None:
        raise NotADump("is a dump whose name does not end with its rank's number, as comm_lib_trace_rank_3 does")
    return dump


def _written_since(prefix: str, since: float) -> dict[str, float]:
    """Returns the user's own dumps, each with the time at which it was written. Anyone may write to /tmp."""
    written_at = {}
    for path in sorted(glob.glob(f"{glob.escape(prefix)}[0-9]*")):
        try:
            status = os.stat(path)
        except OSError:
            continue
        if path.removeprefix(prefix).isdigit() and status.st_uid == os.getuid() and status.st_mtime >= since:
            written_at[path] = status.st_mtime
    return written_at


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")
