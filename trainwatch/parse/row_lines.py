"""Turns the rows of one finished file into lines for the reader of metrics, and lists what stayed unclear."""

from typing import NamedTuple

from trainwatch.model.errors import TrainwatchError
from trainwatch.parse.columns import Role, column_named
from trainwatch.parse.empty_cells import EmptyCells
from trainwatch.parse.numbers import Notation
from trainwatch.parse.rows import Cells, Row, rows_of

RUNS_KEPT = 32  # This bounds memory for an export of a large sweep.
DESCENTS_TO_REFUSE = 3  # A step that falls once or twice may be a resume from a checkpoint.
QUOTED_CELL_CHARS = 40


class Line(NamedTuple):
    """One line of a file, and the run that it belongs to."""

    run: str  # It is empty unless the file holds several runs.
    text: str


class RowLines:
    """Reads the rows of one file in order."""

    def __init__(self, file_name: str) -> None:
        self.notation = Notation()
        self._file_name = file_name
        # TensorBoard exports one scalar to a file, and names it only in the file's name.
        base_name = file_name.rpartition("/")[2].removesuffix(".gz")
        stem = base_name.rpartition(".")[0]
        self._value_name = stem.rpartition("-tag-")[2]
        self._runs: dict[str, EmptyCells] = {}
        self._last: Row | None = None
        self._ascents = self._descents = 0
        self._has_losses = self._has_empty_losses = self._has_bare_values = False
        self._unreadable: Row | None = None

    def read(self, cells: Cells) -> list[Line] | None:
        """Returns the lines for one row, or None if the cells are no row of numbers."""
        if not (rows := rows_of(cells, self.notation, self._value_name)):
            return None
        if not self._has_losses:
            roles = {column.role for column, _ in cells}
            self._has_bare_values |= Role.VALUE in roles and not roles & {Role.METRIC, Role.LOSS}
        # Runs that stand side by side end at different steps, so there an empty cell says nothing.
        is_shared = len(rows) > 1
        lines = []
        for row in rows:
            self._take_note_of(row)
            is_held = not is_shared and self._empty_cells(row.run).read(row)
            if not is_held and (row.losses or row.context):
                lines.append(Line(row.run, row.line()))
        return lines

    def release(self) -> list[Line]:
        """Returns the rows that were held back, now that the table has ended."""
        return [Line(run, text) for run, empty_cells in self._runs.items() for text in empty_cells.release()]

    def check_order(self) -> None:
        """Refuses rows in reverse order, in which a healthy loss would seem to diverge and a NaN to recover."""
        if self._descents >= max(DESCENTS_TO_REFUSE, 2 * self._ascents + 1):
            raise TrainwatchError(
                f"the rows of {self._file_name} are in reverse order: the last step comes first",
                "Sort them by step, lowest first",
            )

    def doubts(self) -> list[str]:
        """Returns what could not be read for certain. Each text completes the words "Not seen:"."""
        name = self._file_name
        doubts = []
        if self.notation.guessed:
            doubts.append(guessed_comma(name, self.notation.guessed))
        if self._unreadable:
            where = f" ({self._unreadable.line()})" if self._unreadable.counters else ""
            cell = (self._unreadable.unreadable_loss or "")[:QUOTED_CELL_CHARS]
            doubts.append(f'a loss in {name}{where}: "{cell}" is not a number')
        if self._has_empty_losses and not self._has_losses:
            doubts.append(f"whether the loss in {name} was always NaN or never logged: all its cells are empty")
        if self._has_bare_values and column_named(self._value_name).role is not Role.LOSS:
            doubts.append(f'which metric {name} holds. If it is the training loss, put "loss" in the name of the file')
        for row in filter(None, (empty_cells.undecided() for empty_cells in self._runs.values())):
            doubts.append(
                f'whether the loss in {name} was NaN or not logged: it is empty from "{row.line()}" to the end'
            )
        return doubts

    def _take_note_of(self, row: Row) -> None:
        self._has_losses |= bool(row.losses)
        self._has_empty_losses |= bool(row.empty_losses)
        if row.unreadable_loss is not None and row.counters and self._unreadable is None:
            self._unreadable = row
        if not (row.losses and row.counters):
            return
        if self._last and self._last.run == row.run:
            changes = [value - self._last.counters.get(name, value) for name, value in row.counters.items()]
            if max(changes) > 0:
                self._ascents += 1
            elif min(changes) < 0:
                self._descents += 1
        self._last = row

    def _empty_cells(self, run: str) -> EmptyCells:
        if run not in self._runs:
            if len(self._runs) >= RUNS_KEPT:
                del self._runs[next(iter(self._runs))]
            self._runs[run] = EmptyCells()
        return self._runs[run]


def guessed_comma(source: str, number: str) -> str:
    """Returns the text for "Not seen:" about a loss such as `2,301`, which can be read in two ways."""
    return (
        f"whether the comma in the loss {number} of {source} marks thousands or decimals. No other number there shows "
        f"which, so it was read as {number.replace(',', '')}"
    )
