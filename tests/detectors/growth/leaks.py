"""Leaking jobs, simulated and real, for the tests of `memory_growth` and `resource`."""

import textwrap

from days import GB, HOUR, Machine, noisy
from msgspec.structs import replace
from support import settings

from trainwatch.config.settings import PRESETS

# With these flags, the leak of a real job is reported within seconds.
SOON = settings("growth.hold=2.5s", "growth.patience=2.5s", "growth.from=15MB", "growth.from_count=20", "mute=stall")


def sampled_every(seconds, **changes):
    """Returns the default preset with fewer samples, which makes hours cheap to simulate."""
    return replace(PRESETS["default"], sample_interval_s=seconds, **changes)


def stopping(sample_interval_s=2.0):
    """Returns the settings of `--on any=stop`."""
    return sampled_every(sample_interval_s, on={"any": "stop"})


def two_hour_leak(seed=0, **options):
    """Returns a machine whose 32 GB of memory are full after two hours."""
    noise = noisy(seed)
    return Machine(lambda t: 4.5 * GB + 27.5 * GB * t / (2 * HOUR) + noise(), **options)


def first_incident(machine, within_s):
    """Runs the machine until an incident opens, and returns its time and the incident."""
    ((t, incident),) = machine.run(within_s, until=lambda: machine.opened).opened
    return t, incident


def training_loop(body, setup="", steps=2000):
    """Returns the source of a job without torch that runs `body` in each step."""
    loop = f"for step in range({steps}):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
    # The probe scans the heap of a job that has no optimizer only if the job has imported NumPy.
    setup = f"import numpy\n{textwrap.dedent(setup)}"
    return f"{setup}\n{loop}    print('step', step, 'loss', 0.5, flush=True)\n    time.sleep(0.04)\n"


class HistoryOnly(Machine):
    """A machine whose records reach only the history, for tests that call a rule themselves. It reads once a minute."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, settings=sampled_every(30), **options)

    @property
    def history(self):
        return self.engine.history

    def feed(self, record):
        record.t = self.t
        self.history.feed(record)
