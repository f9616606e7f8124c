"""Where a process spends its time, sampled by py-spy without pausing it."""

import subprocess
import time
from collections.abc import Sequence

from msgspec.structs import replace

from trainwatch.model.pace import Spot
from trainwatch.model.records import Profile
from trainwatch.parse.origin import is_users
from trainwatch.parse.profile import spots_in
from trainwatch.parse.redact import Redactor
from trainwatch.sensors import procfs
from trainwatch.sensors.pyspy import ANSWER_WITHIN_S, PySpy
from trainwatch.sensors.source import quoted, read_source


class Profiler:
    def __init__(self, spy: PySpy | None, enabled: bool, redactor: Redactor) -> None:
        self._spy, self._enabled, self._redactor = spy, enabled, redactor

    def profile(self, pids: Sequence[int], seconds: int) -> Profile:
        if not (self._spy and self._enabled):
            return Profile(failure="py-spy was not found" if self._enabled else "stacks.enabled is false")
        profile, deadline = Profile(seconds=seconds), time.monotonic() + 3 * seconds + ANSWER_WITHIN_S
        for pid, spy in [(pid, self._spy.start_profile(pid, seconds)) for pid in pids]:
            cwd = procfs.link(f"{pid}/cwd")
            try:
                folded, errors = spy.communicate(timeout=max(0.1, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                spy.kill()
                folded, errors = b"", b"py-spy does not return"
            if spots := spots_in(folded.decode(errors="replace"), cwd):
                profile.spots[pid] = self._with_source(pid, spots)
            else:
                profile.failure = (
                    self._redactor.text(errors.decode(errors="replace").partition("\n")[0][:200]) or "no samples"
                )
        return profile

    def _with_source(self, pid: int, spots: list[Spot]) -> list[Spot]:
        sources = {file: read_source(pid, file)[0] for file in {each.place.file for each in spots} if is_users(file)}
        clean = self._redactor.text
        return [replace(each, place=quoted(each.place, sources.get(each.place.file, []), clean)) for each in spots]
