"""A training job on a simulated clock, which prints through a real terminal's line splitter and tqdm's own format."""

from tqdm import tqdm

from trainwatch.config.settings import PRESETS
from trainwatch.engine.engine import Engine
from trainwatch.model import effects, records
from trainwatch.parse.lines import LineSplitter

PID = 100
SAMPLE_S = PRESETS["default"].sample_interval_s


class PrintingJob:
    """Keeps a snapshot of every sample. With `has_probe`, its optimizer steps are counted."""

    def __init__(self, has_probe=True, mode="run"):
        self.t, self.steps, self.cpu_s = 0.0, 0, 0.0
        self.snapshots, self.effects = [], []
        self._has_probe, self._counted, self._sampled_at = has_probe, 0, 0.0
        self._unread = {"stdout": "", "stderr": ""}
        self._splitters = {name: LineSplitter() for name in self._unread}
        started = records.Started(mode, PID, ["python", "train.py"], {}, cwd="/job")
        self.engine = Engine(started, PRESETS["default"])
        self.feed(started)
        info = records.ProcessInfo(PID, 0, 1, PID, "python", ("python", "train.py"), True, "torch")
        self._sample([info])

    @property
    def now(self):
        return self.snapshots[-1]

    def print(self, line):
        self._unread["stdout"] += f"{line}\n"

    def step(self, seconds=0.1, updates=True):
        self.wait(seconds)
        self.steps += updates

    def wait(self, seconds, cores=0.0):
        until = self.t + seconds
        while self._sampled_at + SAMPLE_S <= until:
            self.t = self._sampled_at = self._sampled_at + SAMPLE_S
            self.cpu_s += cores * SAMPLE_S
            self._sample([])
        self.t = until

    def bar(self, total, description="", initial=0, **options):
        """Yields each index, and draws the bar as tqdm does."""
        began_at = self.t
        for done in range(initial, total + 1):
            text = description(done) if callable(description) else description
            drawn = tqdm.format_meter(done, total, self.t - began_at, None, text, initial=initial, **options)
            self._unread["stderr"] += f"\r{drawn}"
            if done < total:
                yield done
        self._unread["stderr"] += "\n"

    def errors_of_time_left(self, from_share=0.0, ended_at=None):
        """Returns each estimate's error as a share of the whole run."""
        ended_at = ended_at or self.t
        late = [now for now in self.snapshots if from_share * ended_at <= now.elapsed_s < ended_at]
        return [abs(now.elapsed_s + now.remaining_s - ended_at) / ended_at for now in late]

    def claimed(self, field):
        return {getattr(now, field) for now in self.snapshots} - {None}

    def feed(self, record):
        record.t = max(self.t, self.engine.history.now + 0.0001)
        for effect in self.engine.feed(record):
            if isinstance(effect, effects.Failed):
                raise effect.error
            self.effects.append(effect)

    def _sample(self, described):
        self.feed(records.Sample([records.Usage(PID, "S", self.cpu_s, 10**9, 1)], described))
        if self._has_probe and self.steps != self._counted:
            self._counted = self.steps
            self.feed(records.Steps({PID: self.steps}))
        for name, splitter in self._splitters.items():
            if lines := splitter.feed(self._unread[name].encode()):
                self.feed(records.Output(name, lines))
            self._unread[name] = ""
        self.feed(records.Tick(self.t))
        self.snapshots.append(self.engine.snapshot())
