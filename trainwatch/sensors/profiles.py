"""Where a process spends its time, sampled by py-spy without pausing it."""

import functools
import subprocess
import time
from collections.abc import Sequence

from msgspec.structs import replace

from trainwatch.model.records import Profile
from trainwatch.model.stacks import Frame
from trainwatch.model.step_stats import Hotspot
from trainwatch.parse.profile import hotspots_in
from trainwatch.parse.redact import Redactor
from trainwatch.parse.user_code import is_users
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
            if hotspots := self._hotspots(pid, folded.decode(errors="replace"), cwd):
                profile.hotspots[pid] = hotspots
            else:
                profile.failure = (
                    self._redactor.text(errors.decode(errors="replace").partition("\n")[0][:200]) or "no samples"
                )
        return profile

    def _hotspots(self, pid: int, folded: str, cwd: str) -> list[Hotspot]:
        @functools.cache
        def lines_of(file: str) -> list[str]:
            return read_source(pid, file)[0] if is_users(file) else []

        def with_text(place: Frame) -> Frame:
            return quoted(place, lines_of(place.file), self._redactor.text)

        hotspots = hotspots_in(folded, cwd, lambda place: with_text(place).text)
        return [
            replace(each, place=with_text(each.place), lines=tuple((with_text(at), share) for at, share in each.lines))
            for each in hotspots
        ]
