"""Tells a loss that was NaN from one that was not logged. pandas writes an empty cell for both."""

import math

from trainwatch.parse.columns import main_loss
from trainwatch.parse.rows import Row

ROWS_HELD = 400  # Of a longer gap, the first rows and the last one are kept.
MAX_COLUMNS = 5000  # This bounds memory where every JSON record has new keys.
SHORTEST_GAP_ROWS = 2  # One empty row at the end may be a summary, or still being written.


class EmptyCells:
    """Judges the empty cells of one run. An empty loss is NaN if all of this holds:

    - the file never spells NaN out, as Lightning, Keras and the trackers do;
    - the row has no value in a column that the rows with a loss lack, as a row of validation has;
    - no loss follows, and the gap is over twice as long as any that ended, so it is not the logging interval.
    """

    def __init__(self) -> None:
        self.loss_name: str | None = None
        self._spells_nan = False
        self._columns_beside_loss: set[str] = set()
        self._held: list[Row] = []
        self._gap = self._longest_gap = 0
        self._values = self._empties = 0

    def read(self, row: Row) -> bool:
        """Takes in a row, and returns whether it is held back because only later rows can tell what it means."""
        if row.evaluates:
            return False
        if self.loss_name is None and row.losses:
            self.loss_name = main_loss(row.losses)
        if self.loss_name in row.losses:
            self._read_value(row, row.losses[self.loss_name])
            return False
        if self.loss_name not in row.empty_losses or not row.filled <= self._columns_beside_loss:
            return False
        self._gap += 1
        self._held[ROWS_HELD:] = [row]
        return True

    def release(self) -> list[str]:
        """Returns the rows of a final gap that must be NaN, as lines. Call it when the rows have ended."""
        if self._spells_nan or self._gap < max(SHORTEST_GAP_ROWS, 2 * self._longest_gap + 1):
            return []
        # Where the loss is logged every so many rows, the rows before the next one that was due say nothing.
        skipped = self._longest_gap if self._empties >= self._values - 1 else 0
        rows = self._held[skipped:] or self._held[-1:]
        self._held = []
        return [row.line(empty_loss=self.loss_name) for row in rows]

    def undecided(self) -> Row | None:
        """Returns the first row of a final gap that is the longest yet, but that was not taken for NaN."""
        return self._held[0] if self._held and self._gap > self._longest_gap else None

    def _read_value(self, row: Row, loss: float) -> None:
        self._spells_nan |= math.isnan(loss)
        if len(self._columns_beside_loss) < MAX_COLUMNS:
            self._columns_beside_loss |= row.filled
        self._values += 1
        self._empties += self._gap
        self._longest_gap = max(self._longest_gap, self._gap)
        self._gap = 0
        self._held = []
