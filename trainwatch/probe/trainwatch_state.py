"""Sends what `status` shows of the training, for sensors/logged.py. The syntax is that of Python 3.6.

model/training_state.py has the message's fields. Only Python's own numbers are read, so no device is waited for.
"""

import atexit
import re
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_SEND_EVERY_S = 0.5  # A message costs the job about 30 microseconds. The watcher must get one in each of its samples.
_MAX_METRICS = 32  # This bounds a message, for a job that logs a value for each class.
_MAX_NAME_CHARS = 200

_IS_OF_AN_EVALUATION = re.compile(r"(?i)(?<![a-z])(?:val|valid|validation|eval|evaluation|dev|test)(?![a-z])")


def is_plain_number(value):
    # type: (Any) -> bool
    """Refuses a tensor, since reading one may make the host wait for its device."""
    kind = type(value)
    if kind is float or kind is int:
        return True
    numpy = sys.modules.get("numpy")
    return numpy is not None and kind.__module__ == "numpy" and issubclass(kind, (numpy.floating, numpy.integer))


def is_validation(name):
    # type: (Any) -> bool
    return type(name) is str and len(name) <= _MAX_NAME_CHARS and bool(_IS_OF_AN_EVALUATION.search(name))


class _Reporter(object):
    """Holds what is new until the next message is due. The callers catch the exceptions."""

    def __init__(self):
        # type: () -> None
        self.due_at = self.rate_due_at = 0.0
        self.unsent = {}  # type: Any
        self.rate = None  # type: Any
        self.pid = probe.real.getpid()
        atexit.register(self.flush_at_exit)

    def note_plan(self, done, total, unit="step", epoch=None, epochs=None):
        # type: (Any, Any, str, Any, Any) -> None
        self.unsent["plan"] = (done, total, unit, epoch, epochs)
        self.send_if_due()

    def note_validation(self, values):
        # type: (Any) -> None
        """Takes the numbers whose names say that they are of an evaluation."""
        for name, value in values.items():
            if is_validation(name) and is_plain_number(value):
                metrics = self.unsent.setdefault("validation", {})
                if len(metrics) < _MAX_METRICS or name in metrics:
                    metrics[name] = float(value)
        self.send_if_due()

    def note_rate(self, optimizer):
        # type: (Any) -> None
        """Takes the highest rate of a torch optimizer's groups."""
        now = probe.real.monotonic()
        if now < self.rate_due_at:
            return
        self.rate_due_at = now + _SEND_EVERY_S
        groups = object.__getattribute__(optimizer, "__dict__").get("param_groups", ())  # vars() may call the job.
        rates = [group.get("lr") for group in groups if type(group) is dict]  # type: Any
        self.note_logged_rate(max(rates) if rates and all(map(is_plain_number, rates)) else None)

    def note_logged_rate(self, rate):
        # type: (Any) -> None
        if is_plain_number(rate) and rate != self.rate:
            self.rate = self.unsent["learning_rate"] = float(rate)
        self.send_if_due()

    def send_if_due(self):
        # type: () -> None
        if self.unsent and probe.real.monotonic() >= self.due_at:
            self.flush()

    def flush(self):
        # type: () -> None
        unsent, self.unsent = self.unsent, {}
        plan = unsent.pop("plan", None)
        # A loop with no end has a total of -1, None or infinity.
        if plan and is_plain_number(plan[0]) and is_plain_number(plan[1]) and 0 < plan[1] < float("inf"):
            done, total, unit, epoch, epochs = plan
            epoch, epochs = (int(each) if is_plain_number(each) and each >= 0 else None for each in (epoch, epochs))
            unsent["plan"] = {"done": int(done), "total": int(total), "unit": unit, "epoch": epoch, "epochs": epochs}
        if unsent:
            self.due_at = probe.real.monotonic() + _SEND_EVERY_S
            probe.send("state", unsent)

    def flush_at_exit(self):
        # type: () -> None
        try:
            if self.pid == probe.real.getpid():  # A fork holds a copy of what its parent had not yet sent.
                self.flush()
        except Exception:
            if probe.is_jobs_exception():
                raise


reporter = _Reporter()
