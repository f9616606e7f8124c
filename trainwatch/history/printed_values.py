"""The last training step, epoch and loss, as printed."""

import re

from trainwatch.parse.metrics import Reading

COUNTERS_KEPT = 256
_HEADING = re.compile(r"(?i)(?:^|[^a-z\s]|train\w*|start\w*|begin\w*)\s*ep(?:och)?\W{1,4}\d")


class PrintedValues:
    """Settings and other bars look like counters too. The one that comes with the loss is believed."""

    def __init__(self) -> None:
        self.step: float | None = None
        self.epoch: float | None = None
        self.loss: float | None = None
        self._loss_is_whole = False
        self._trusted_counter: str | None = None
        self._last_counter: tuple[str, float] | None = None
        self._counters_seen: set[str] = set()

    def read(self, reading: Reading, line: str) -> None:
        if reading.other_work:
            return
        # In a table with one value to a line, the parts of the loss follow the loss itself.
        is_alone = reading.step is None and reading.epoch is None
        if reading.loss is not None and not (is_alone and self._loss_is_whole and reading.loss_name != "loss"):
            self.loss, self._loss_is_whole = reading.loss, is_alone and reading.loss_name == "loss"
        known = reading.counter in self._counters_seen or (reading.training and "of " in reading.counter)
        if len(self._counters_seen) < COUNTERS_KEPT:
            self._counters_seen.add(reading.counter)
        if reading.loss is not None and reading.step is not None:
            self._trusted_counter = reading.counter
        elif reading.loss is not None and self._last_counter:
            self._trusted_counter, self.step = self._last_counter
        if reading.step is not None:
            if reading.counter == self._trusted_counter or (self._trusted_counter is None and known):
                self.step = reading.step
            if known:
                self._last_counter = (reading.counter, reading.step)
        # An epoch with no loss counts in a heading or a bar, and not in the middle of a sentence.
        is_heading = reading.validation_loss is None and (reading.step is not None or _HEADING.search(line))
        if reading.epoch is not None and (reading.loss is not None or is_heading):
            self.epoch = reading.epoch
