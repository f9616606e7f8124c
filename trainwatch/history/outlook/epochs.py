"""Follows the epochs that the job prints, in headings, in summaries and beside its steps."""

import re

from trainwatch.history.outlook.pace import Pace
from trainwatch.history.printed_values import announces_epoch
from trainwatch.parse.extents import epochs_in
from trainwatch.parse.metrics import Reading

# People choose round numbers of epochs. So a count from 0 that goes up to 9 or 24 names its last epoch.
ROUND_NUMBER = 5

_SAYS_IT_IS_OVER = re.compile(r"(?i)complete|finished|\bdone|\bend|\btook\b")


class Epochs:
    def __init__(self, lag_s: float) -> None:
        self.number: float | None = None
        self.changed_at = 0.0  # `completed` last changed then.
        self.changes = 0
        self.is_fractional = False  # The job prints `epoch 0.77`, and so its steps count on through the epochs.
        self.pace = Pace(lag_s)
        self._printed_total: int | None = None
        self._is_from_zero = self._total_is_last = False
        self._is_over = False  # The job has summed up epoch `number`.
        self._summed_up_at: float | None = None
        self._has_many_losses = False  # An epoch has several lines with a loss and no step, so those are no summaries.

    @property
    def total(self) -> int | None:
        printed = self._printed_total
        if printed is None or not self._is_from_zero:
            return printed
        is_last = self._total_is_last or printed % ROUND_NUMBER == ROUND_NUMBER - 1
        return printed + is_last

    def counts_from_zero(self, ordinal: float | None) -> bool:
        """A resumed job never prints epoch 0. It shows in `ordinal`, the count from 1 that its framework gives."""
        return self._is_from_zero or (self.number is not None and ordinal == self.number + 1)

    @property
    def completed(self) -> float | None:
        if self.number is None or self.is_fractional:
            return self.number
        return self.number + self._is_from_zero - 1 + self._is_over

    def read(self, t: float, reading: Reading, line: str) -> float | None:
        """Returns the epoch that the line is of, if it names one."""
        numbers = epochs_in(line) if "/" in line or " of " in line else None
        epoch = numbers[0] if numbers else reading.epoch
        if epoch is None:
            return None
        if not numbers and reading.loss is None and not announces_epoch(reading, line):
            return None
        if reading.other_work:  # An evaluation before the first epoch may call itself epoch 0.
            self._printed_total = self._printed_total or (numbers[1] if numbers else None)
            return epoch
        before = self.completed
        if numbers:
            self._printed_total = numbers[1]
            # Lightning's rich bar counts from 0, and names its last epoch.
            is_lightning = "•" in line and "━" in line
            self._is_from_zero |= is_lightning
            self._total_is_last |= is_lightning or (self._is_from_zero and epoch == numbers[1])
        self._move_to(t, epoch, reading, line)
        if self.completed != before:
            self.changed_at = t
            self.changes += before is not None or self._is_over
        return epoch

    def _move_to(self, t: float, epoch: float, reading: Reading, line: str) -> None:
        if self.number is not None and epoch == self.number - 1 and epoch > 1:
            return  # The line is of a rank that is behind.
        if epoch != self.number:
            self.number, self._is_over, self._summed_up_at = epoch, False, None
        self._is_from_zero |= epoch == 0
        self.is_fractional |= not float(epoch).is_integer()
        if reading.step is not None:
            return
        if reading.loss is not None:
            self._has_many_losses |= self._summed_up_at is not None and t > self._summed_up_at + 1
            self._summed_up_at = t
            self._is_over = not self._has_many_losses
        self._is_over |= bool(_SAYS_IT_IS_OVER.search(line))
