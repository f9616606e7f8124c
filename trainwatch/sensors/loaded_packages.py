"""The sensor for the packages that the job has loaded.

The probe lists what the job imports. Without it, /proc shows only the packages whose compiled code is mapped.
"""

import os
import re
from collections.abc import Iterator, Sequence

from trainwatch.model.records import LoadedPackages, ProcessInfo
from trainwatch.probe import trainwatch_layout as layout
from trainwatch.sensors import procfs
from trainwatch.sensors.distributions import Sites
from trainwatch.sensors.sensor import Schedule, Sensor
from trainwatch.sensors.watched_job import WatchedJob

# Reading the maps delays the process's own mmap calls, and a job imports most in its first seconds. So they are read
# at samples that are ever further apart, and only of two processes, since ranks and workers all load the same.
MAPS_AT_LEAST_EVERY_SAMPLES = 1024

_MAPPED_CODE = re.compile(rb" r-xp [^/\n]*(/[^\n]*/(?:site|dist)-packages)/([^\n]*)")
_SEARCH_PATH = re.compile(rb"\n(\d+)=(.*)\n")
_IMPORT = re.compile(rb"\n(\d+):([\w.]+)\n")


class LoadedPackagesSensor(Sensor):
    name = "packages"
    schedule = Schedule(final_reads=1)

    def __init__(self, job: WatchedJob) -> None:
        super().__init__(job)
        self._loaded = LoadedPackages()
        self._has_read = False
        self._listed_bytes = 0
        self._seen: set[int] = set()  # These are hashes, since the paths would take far more memory.
        self._trainers: list[int] = []
        self._samples_of_trainer = 0
        self._are_maps_due = False
        self._root = ""

    def may_have_news(self) -> bool:
        if self._have_processes_changed():
            trainers = _trainers_among(self._job.tree.living)
            if trainers[:1] != self._trainers[:1]:
                self._samples_of_trainer = 0
            self._trainers = trainers
        self._samples_of_trainer += 1
        samples = self._samples_of_trainer
        self._are_maps_due |= samples & (samples - 1) == 0 or samples % MAPS_AT_LEAST_EVERY_SAMPLES == 0
        return self._are_maps_due or self._has_list_grown()

    def read(self, sample_number: int) -> Iterator[LoadedPackages]:
        mapped, imported = list(self._newly_mapped()), self._newly_imported()
        sites = Sites(self._root, self._job.packages.cwd)
        found = [sites.owner_of_module(name, folders) for name, folders in imported]
        found += [sites[folder].owner_of(file) for folder, file in mapped]
        versions = dict(sorted((dict(filter(None, found)) | self._loaded.versions).items()))
        has_imports = self._loaded.has_imports or bool(imported)
        if not self._has_read or (versions, has_imports) != (self._loaded.versions, self._loaded.has_imports):
            self._has_read = True
            self._loaded = LoadedPackages(versions, has_imports)
            yield self._loaded

    def _newly_imported(self) -> list[tuple[str, list[str]]]:
        """Returns each module that the probe has listed since the last call, with the folders that were searched."""
        if self._job.steps is None or not self._has_list_grown():
            return []
        text = os.pread(self._job.steps.fd, layout.PACKAGES_BYTES, layout.PACKAGES_AT).partition(b"\0")[0]
        self._listed_bytes = len(text)
        folders = {key: os.fsdecode(path).split("\t") for key, path in _SEARCH_PATH.findall(text)}
        known = [(key, name) for key, name in _IMPORT.findall(text) if key in folders]
        return [(name.decode(), folders[key]) for key, name in known if self._is_new((key, name))]

    def _has_list_grown(self) -> bool:
        table = self._job.steps
        return table is not None and os.pread(table.fd, 1, layout.PACKAGES_AT + self._listed_bytes) != b"\0"

    def _is_new(self, entry: tuple[bytes, bytes]) -> bool:
        is_new = hash(entry) not in self._seen
        self._seen.add(hash(entry))
        return is_new

    def _newly_mapped(self) -> Iterator[tuple[str, str]]:
        """Yields the package folder, and the path below it, of each library that the job has newly mapped."""
        are_due, self._are_maps_due = self._are_maps_due, False
        for pid in self._trainers if are_due else ():
            maps = procfs.read(f"{pid}/maps", procfs.MAX_MAPS_BYTES)
            # In a container, the same path may hold other packages than it does for us.
            if procfs.link(f"{pid}/ns/mnt") not in ("", procfs.link("self/ns/mnt")):
                self._root = f"/proc/{pid}/root"
            for folder, file in filter(self._is_new, _MAPPED_CODE.findall(maps)):
                yield os.fsdecode(folder), os.fsdecode(file)


def _trainers_among(processes: Sequence[ProcessInfo]) -> list[int]:
    """Returns the first and the last Python that may train. A launcher comes before the ranks that it starts."""
    pythons = [process for process in processes if process.python and not process.forked]
    trainers = [process for process in pythons if process.framework] or pythons
    return list(dict.fromkeys(process.pid for process in [*trainers[:1], *trainers[-1:]]))
