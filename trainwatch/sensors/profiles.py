"""Finds where a process spends its time, with py-spy and without pausing it."""

import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from trainwatch.model.effects import PROFILE_SAMPLES, TakePhaseProfile, TakeProfile
from trainwatch.model.records import PhaseProfile, Profile
from trainwatch.model.stacks import Frame
from trainwatch.model.step_stats import Hotspot
from trainwatch.parse.phase_profile import profile_in
from trainwatch.parse.profile import hotspots_in
from trainwatch.parse.redact import Redactor
from trainwatch.parse.user_code import is_users
from trainwatch.sensors import procfs
from trainwatch.sensors.cgroups import Cgroups
from trainwatch.sensors.notebooks import Cells
from trainwatch.sensors.pyspy import ANSWER_WITHIN_S, MAX_ERROR_CHARS, PySpy
from trainwatch.sensors.source import quoted, read_source
from trainwatch.sensors.thread_loads import ThreadLoads
from trainwatch.sensors.thread_pools import ThreadPools

OVERRUN_FACTOR = 3  # On a loaded machine, py-spy falls behind its sampling rate.
MIN_WAIT_S = 0.1  # A profile that has finished is still read after another one has used up the time.
# What a thread has done since its last reading is lost when it ends, as a loader's workers do after each epoch.
LOAD_READINGS = 6
LOAD_READINGS_APART_S = 1.0


class _Source:
    """The user's files as one process sees them. Each file and each line is read only once."""

    def __init__(self, pid: int, cells: Cells, redactor: Redactor) -> None:
        self._pid, self._cells, self._redactor = pid, cells, redactor
        self._lines: dict[str, list[str]] = {}
        self._quoted: dict[tuple[str, str, int], Frame] = {}

    def lines_of(self, file: str) -> list[str]:
        if file not in self._lines:
            self._lines[file] = read_source(self._pid, file, self._cells)[0] if is_users(file) else []
        return self._lines[file]

    def quote(self, place: Frame) -> Frame:
        """Returns the frame with its source text."""
        key = (place.file, place.function, place.line)
        if key not in self._quoted:
            named = replace(place, file=self._cells.with_names(place.file))
            self._quoted[key] = quoted(named, self.lines_of(place.file), self._redactor.text)
        return self._quoted[key]


class _Sampled(NamedTuple):
    """What py-spy has written about one process."""

    pid: int
    cwd: str
    folded: str
    source: _Source
    failure: str  # This is the reason if there are no samples.


class Profiler:
    """Takes profiles, and adds the source text to their hotspots."""

    def __init__(self, spy: PySpy | None, enabled: bool, redactor: Redactor, cells: Cells) -> None:
        self._cells = cells
        self._spy, self._enabled, self._redactor = spy, enabled, redactor
        self._pools = ThreadPools(spy if enabled else None)

    def profile(self, request: TakeProfile) -> Profile:
        """Profiles all the processes at the same time. It blocks for about as long as the request says."""
        profile = Profile(seconds=request.seconds)
        for sampled in self._sample(request.pids, request):
            if hotspots := _hotspots(sampled):
                profile.hotspots[sampled.pid] = hotspots
            else:
                profile.failure = sampled.failure
        return profile

    def phase_profile(self, request: TakePhaseProfile, pythons: Callable[[], Sequence[int]]) -> PhaseProfile:
        """Does the same by phase, and measures what the threads of all the job's `pythons` ask of the CPU meanwhile."""
        pids, began_at = [*request.trainers, *request.workers], time.monotonic()
        loads = ThreadLoads(lambda: [*pids, *pythons()])
        quota_cores = Cgroups(pids[0]).cpu_quota()[0]

        def read_loads() -> None:
            loads.update()
            self._pools.identify(loads.busy, quota_cores)

        profile = PhaseProfile([], request.trainers)
        # A job that needs few samples has shown no pools of threads so far, so its loads are read only at both ends.
        meanwhile = read_loads if request.samples_of_first == PROFILE_SAMPLES else None
        for sampled in self._sample(pids, request, meanwhile):
            if not profile.seconds:
                profile.seconds = round(time.monotonic() - began_at, 2)
                read_loads()
            source = sampled.source
            if process := profile_in(sampled.folded, sampled.pid, sampled.cwd, source.quote, source.lines_of):
                process.loads, process.cores = loads.by_name(sampled.pid), loads.cores_of(sampled.pid, quota_cores)
                if sampled.pid == pids[0]:
                    process.pools = self._pools.most_crowded(loads.busy, quota_cores, request.trainers)
                profile.processes.append(process)
            else:
                profile.failure = sampled.failure
        return profile

    def _sample(
        self, pids: Sequence[int], request: TakeProfile | TakePhaseProfile, meanwhile: Callable[[], None] | None = None
    ) -> Iterator[_Sampled]:
        if not (self._spy and self._enabled):
            failure = "py-spy was not found" if self._enabled else "stacks.enabled is false"
            yield from (_Sampled(pid, "", "", _Source(pid, self._cells, self._redactor), failure) for pid in pids)
            return
        seconds, by_thread = request.seconds, isinstance(request, TakePhaseProfile)
        deadline = time.monotonic() + OVERRUN_FACTOR * seconds + ANSWER_WITHIN_S
        samples = dict.fromkeys(pids, PROFILE_SAMPLES) | dict.fromkeys(pids[:1], request.samples_of_first)
        spies = [
            (pid, procfs.link(f"{pid}/cwd"), self._spy.start_profile(pid, seconds, samples[pid], by_thread))
            for pid in pids
        ]
        if meanwhile:
            _repeat_while_running(meanwhile, spies[0][2], seconds)
        for pid, cwd, spy in spies:
            try:
                folded, errors = spy.communicate(timeout=max(MIN_WAIT_S, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                spy.kill()
                folded, errors = b"", b"py-spy does not return"
            first_line = errors.decode(errors="replace").partition("\n")[0]
            failure = self._redactor.text(first_line[:MAX_ERROR_CHARS]) or "no samples"
            yield _Sampled(
                pid, cwd, folded.decode(errors="replace"), _Source(pid, self._cells, self._redactor), failure
            )


def _repeat_while_running(work: Callable[[], None], spy: "subprocess.Popen[bytes]", seconds: int) -> None:
    interval_s = max(LOAD_READINGS_APART_S, seconds / LOAD_READINGS)
    last_at = time.monotonic() + seconds - interval_s / 2
    while time.monotonic() + interval_s < last_at:
        try:
            spy.communicate(timeout=interval_s)  # A later call returns all of the output again.
            return
        except subprocess.TimeoutExpired:
            work()


def _hotspots(sampled: _Sampled) -> list[Hotspot]:
    quote = sampled.source.quote
    return [
        replace(hotspot, place=quote(hotspot.place), lines=tuple((quote(at), share) for at, share in hotspot.lines))
        for hotspot in hotspots_in(sampled.folded, sampled.cwd, lambda place: quote(place).text)
    ]
