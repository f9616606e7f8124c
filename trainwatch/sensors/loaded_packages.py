"""The sensor for the packages that the job has loaded.

The probe lists what the job imports. Without it, /proc shows only the packages whose compiled code is mapped.
"""

import os
import re
from collections.abc import Iterator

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
        self._trainer: int | None = None
        self._samples_of_trainer = 0
        self._root = ""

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
        if self._job.steps is None:
            return []
        table, start = self._job.steps.fd, self._listed_bytes
        if os.pread(table, 1, layout.PACKAGES_AT + start) == b"\0":
            return []
        text = os.pread(table, layout.PACKAGES_BYTES, layout.PACKAGES_AT).partition(b"\0")[0]
        self._listed_bytes = len(text)
        folders = {key: os.fsdecode(path).split("\t") for key, path in _SEARCH_PATH.findall(text)}
        known = [(key, name) for key, name in _IMPORT.findall(text) if key in folders]
        return [(name.decode(), folders[key]) for key, name in known if self._is_new((key, name))]

    def _is_new(self, entry: tuple[bytes, bytes]) -> bool:
        is_new = hash(entry) not in self._seen
        self._seen.add(hash(entry))
        return is_new

    def _newly_mapped(self) -> Iterator[tuple[str, str]]:
        """Yields the package folder, and the path below it, of each library that the job has newly mapped."""
        pythons = [process for process in self._job.tree.living if process.python and not process.forked]
        pythons.sort(key=lambda process: not process.framework)
        if not pythons or not self._is_due(pythons[0]):
            return
        # A launcher comes before the ranks that it starts.
        trainers = [process for process in pythons if bool(process.framework) == bool(pythons[0].framework)]
        for pid in {trainers[0].pid, trainers[-1].pid}:
            maps = procfs.read(f"{pid}/maps", procfs.MAX_MAPS_BYTES)
            for folder, file in filter(self._is_new, _MAPPED_CODE.findall(maps)):
                yield os.fsdecode(folder), os.fsdecode(file)

    def _is_due(self, trainer: ProcessInfo) -> bool:
        if trainer.pid != self._trainer:
            self._trainer, self._samples_of_trainer = trainer.pid, 0
            # In a container, the same path may hold other packages than it does for us.
            is_apart = procfs.link(f"{trainer.pid}/ns/mnt") not in ("", procfs.link("self/ns/mnt"))
            self._root = f"/proc/{trainer.pid}/root" if is_apart else ""
        self._samples_of_trainer += 1
        samples = self._samples_of_trainer
        return samples & (samples - 1) == 0 or samples % MAPS_AT_LEAST_EVERY_SAMPLES == 0
