"""Feeds the engine as the watcher would, on a clock that costs nothing. A script says what each moment shows."""

import textwrap
from functools import cache

from trainwatch.config.settings import PRESETS
from trainwatch.engine.engine import Engine
from trainwatch.model import effects, records
from trainwatch.model.stacks import Frame, ProcessDump, Thread, Wait
from trainwatch.parse.source import describe_line

MAIN = 100
SITE = "/env/lib/python3.7/site-packages"
STANDARD = "/env/lib/python3.7"


@cache
def _describe(lines, line, function):
    return describe_line(list(lines), line, function)


class Source:
    def __init__(self, file, text):
        self.file, self.lines = f"/job/{file}", textwrap.dedent(text).splitlines()

    def at(self, part, function, **numbers):
        line = next(n for n, text in enumerate(self.lines, 1) if part in text)
        return Frame(self.file, function, line, _describe(tuple(self.lines), line, function), numbers)


def _from_the_top(frames):
    return (Frame("/job/train.py", "<module>", 99), *frames) if frames else None


def running(pid, *frames, wakeups=1):
    return Thread(pid, state="R", wakeups=wakeups, frames=_from_the_top(frames))


def waiting(pid, call, *frames, **details):
    return Thread(pid, state="S", wait=Wait(call, **details), wakeups=1, frames=_from_the_top(frames))


class Simulation:
    def __init__(self, mode="run", settings=PRESETS["default"]):
        self.t, self.settings = 0.0, settings
        self.published, self.stops, self.looks, self.said = [], [], 0, []
        self.native_frames, self.hotspots, self.remembered = [], lambda t: [], None
        self.denied, self.pauses, self.cpu_share = None, 0, 1.0
        self._cpu_s, self._threads = {}, []
        started = records.Started(mode, MAIN, ["python", "train.py"], {})
        self.engine = Engine(started, settings)
        self.feed(started)

    @property
    def opened(self):
        return [(t, event.incident) for t, event in self.published if event.event == "opened"]

    def prints(self, line):
        self.feed(records.Output("stdout", [line]))

    def passes(self, seconds, scene):
        """`scene()` gives the main thread of each process."""
        until = self.t + seconds
        while self.t < until - self.settings.sample_interval_s / 2:
            self.t += self.settings.sample_interval_s
            self._threads = scene()
            self.feed(self._sample())
            self.feed(records.Tick(self.t))

    def feed(self, record):
        record.t = self.t
        for effect in self.engine.feed(record):
            match effect:
                case effects.TakeStackDump():
                    self.looks += 1
                    self.feed(
                        records.StackDump([self._look(thread) for thread in self._threads if thread.key in effect.pids])
                    )
                case effects.TakeNativeStack():
                    self.pauses += 1
                    self.feed(records.NativeStack(effect.pid, self.native_frames))
                case effects.TakeProfile():
                    self.feed(records.Profile({MAIN: self.hotspots(self.t)}, effect.seconds))
                case effects.Remember():
                    self.remembered = effect.summary
                case effects.Publish():
                    self.published.append((self.t, effect))
                case effects.StopJob():
                    self.stops.append(self.t)
                case effects.Failed():
                    self.failed(effect)
                case effects.Say():
                    self.said.append(effect.text)

    def failed(self, bug):
        raise bug.error

    def _look(self, thread):
        return ProcessDump(thread.key, (thread,), no_stacks=self.denied and "permission denied", fix=self.denied)

    def _sample(self):
        sample = records.Sample([], available_bytes=60 * 10**9)
        for thread in self._threads:
            pid = thread.key
            if pid not in self._cpu_s and pid not in self.engine.history.processes.live:
                parent = 1 if pid == MAIN else MAIN
                info = records.ProcessInfo(pid, 0, parent, MAIN, "python", ("python", "train.py"), True, "torch")
                sample.described.append(info)
            used_s = self.settings.sample_interval_s * self.cpu_share if thread.state == "R" else 0.0
            self._cpu_s[pid] = self._cpu_s.get(pid, 0.0) + used_s
            sample.processes.append(records.Usage(pid, thread.state, self._cpu_s[pid], 3_100_000_000, 1))
        return sample
