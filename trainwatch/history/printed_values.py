"""Keeps the last training step, epoch and loss that the job printed."""

import re

from trainwatch.parse.metrics import Reading

COUNTERS_KEPT = 256  # This bounds memory. A job has a few counters, but each length of progress bar is a new one.

_EPOCH_HEADING = re.compile(r"(?i)(?:^|[^a-z\s]|train\w*|start\w*|begin\w*)\s*ep(?:och)?\W{1,4}\d")


class PrintedValues:
    """Follows where training is, according to the output.

    Settings and unrelated progress bars look like step counters too, so it trusts the counter that comes with the loss.
    """

    def __init__(self) -> None:
        self.step: float | None = None
        self.epoch: float | None = None
        self.loss: float | None = None
        self._has_total_loss = False
        self._trusted_counter: str | None = None
        self._last_counter: tuple[str, float] | None = None
        self._counters_seen: set[str] = set()

    def read(self, reading: Reading, line: str) -> None:
        if reading.other_work:
            return
        if reading.loss is not None:
            self._read_loss(reading)
        if reading.step is not None:
            self._read_step(reading, reading.step)
        if len(self._counters_seen) < COUNTERS_KEPT:
            self._counters_seen.add(reading.counter)
        if reading.epoch is not None and (reading.loss is not None or announces_epoch(reading, line)):
            self.epoch = reading.epoch

    def _read_loss(self, reading: Reading) -> None:
        # In a table with one value to a line, the components of the loss follow the total, and must not replace it.
        stands_alone = reading.step is None and reading.epoch is None
        is_total = reading.loss_name == "loss"
        if is_total or not (stands_alone and self._has_total_loss):
            self.loss = reading.loss
            self._has_total_loss = stands_alone and is_total
        if reading.step is not None:
            self._trusted_counter = reading.counter
        elif self._last_counter:
            self._trusted_counter, self.step = self._last_counter

    def _read_step(self, reading: Reading, step: float) -> None:
        # A setting is printed once, and a counter again and again.
        is_counter = reading.counter in self._counters_seen or (reading.training and reading.is_bar)
        if reading.counter == self._trusted_counter or (self._trusted_counter is None and is_counter):
            self.step = step
        if is_counter:
            self._last_counter = (reading.counter, step)


def announces_epoch(reading: Reading, line: str) -> bool:
    """Decides whether an epoch with no loss stands in a heading or a progress bar, and not in a sentence."""
    return reading.validation_loss is None and (reading.step is not None or bool(_EPOCH_HEADING.search(line)))
