"""Sets what the NVML stand-in reports, by rewriting the file named by NVML_STANDIN_STATE.

`gpu` is a card's index, a pair (index, MIG slice), or None for the whole machine.
The keys are those of DEFAULTS in standin.c.
"""

import contextlib
import fcntl
import os
import re
import time

# The reasons whose duration NVML counts, with their bits.
_COUNTED = {"sw_power_cap": 0x4, "sync_boost": 0x10, "sw_thermal": 0x20, "hw_thermal": 0x40, "hw_power_brake": 0x80}


class State:
    """The file's content: for each section, its (key, value) lines in order."""

    def __init__(self, text=""):
        self.sections = {None: []}
        lines = self.sections[None]
        for line in map(str.strip, text.splitlines()):
            if line.startswith("["):
                numbers = tuple(map(int, re.findall(r"\d+", line)))
                lines = self.sections.setdefault(numbers if len(numbers) > 1 else numbers[0], [])
            elif line and not line.startswith("#"):
                key, value = line.split("=", 1)
                lines.append((key.strip(), value.strip()))

    def __str__(self):
        out = []
        for gpu, lines in self.sections.items():
            if gpu is not None:
                out.append(f"[gpu {gpu[0]} mig {gpu[1]}]" if isinstance(gpu, tuple) else f"[gpu {gpu}]")
            out += [f"{key} = {value}" for key, value in lines]
        return "\n".join(out) + "\n"

    def get(self, gpu, key, default=None):
        """The text that the file gives for a key; the library's own defaults are not known here."""
        return dict(self.sections[None] + self.sections.get(gpu, [])).get(key, default)

    def set(self, gpu=0, busy_for=None, **values):
        """Set keys; None removes one. After `busy_for` seconds the card falls back to its idle_* readings."""
        if busy_for is not None:
            values["busy_until"] = time.time() + busy_for
        for key, value in values.items():
            self._drop(gpu, key)
            if value is not None:
                text = f"{value:.6f}" if isinstance(value, float) else int(value) if isinstance(value, bool) else value
                self._add(gpu, key, text)

    def process(self, gpu, pid, mib, sm=0, graphics=False):
        """List a process, or update it. With `mib` None its usedGpuMemory is None."""
        self.end_process(gpu, pid)
        self._add(gpu, "process", pid, "-" if mib is None else int(mib), int(sm), "graphics" if graphics else "")

    def end_process(self, gpu, pid):
        self._drop(gpu, "process", pid)

    def event(self, gpu, kind, data=0):
        """Raise an event: xid, single_bit_ecc, double_bit_ecc, pstate or clock."""
        self._add(gpu, "event", kind, data)

    def xid(self, gpu, code):
        self.event(gpu, "xid", code)

    def fail(self, gpu, calls, error):
        """Make the C functions that match the glob `calls` return an error, given by name or number."""
        self._drop(gpu, "fail", calls)
        self._add(gpu, "fail", calls, error)

    def block(self, gpu, calls, seconds=None):
        """Hold each matching call for so long or, without `seconds`, until heal()."""
        self._drop(gpu, "block", calls)
        self._add(gpu, "block", calls, "" if seconds is None else f"{seconds:.3f}")

    def heal(self, gpu):
        """Remove the section's fail and block lines."""
        self._drop(gpu, "fail")
        self._drop(gpu, "block")

    def _add(self, gpu, key, *words):
        self.sections.setdefault(gpu, []).append((key, " ".join(map(str, words)).strip()))

    def _drop(self, gpu, key, first_word=None):
        self.sections[gpu] = [
            (k, v)
            for k, v in self.sections.get(gpu, [])
            if k != key or (first_word is not None and v.split()[0] != str(first_word))
        ]

    def _accrue(self, written, now):
        """Add to the running totals what the library has been adding since the file was last written."""
        for gpu in [gpu for gpu in self.sections if isinstance(gpu, int)]:
            elapsed = min(now, _number(self.get(gpu, "busy_until"), now)) - written
            words = self.get(gpu, "reasons", "").split()
            rates = {
                name: any(word == name or (word[0].isdigit() and int(word, 0) & bit) for word in words)
                for name, bit in _COUNTED.items()
            }
            rates["energy"] = _number(self.get(gpu, "power", self.get(gpu, "idle_power", "52")), 0)
            for name, rate in rates.items():
                before = _number(self.get(gpu, f"total_{name}", "0"), None)
                if rate and elapsed > 0 and before is not None:
                    self.set(gpu, **{f"total_{name}": before + rate * elapsed})


def _number(text, otherwise):
    try:
        return float(text)
    except (TypeError, ValueError):
        return otherwise


@contextlib.contextmanager
def edit():
    """Yield the State, and write it back in one atomic step. Several processes may do so at once."""
    path = os.environ["NVML_STANDIN_STATE"]
    with open(path + ".lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        now = time.time()
        try:
            with open(path) as file:
                state = State(file.read())
                state._accrue(os.fstat(file.fileno()).st_mtime, now)
        except FileNotFoundError:
            state = State()
        yield state
        with open(path + ".new", "w") as file:
            file.write(str(state))
        os.utime(path + ".new", (now, now))
        os.replace(path + ".new", path)
