"""Renders the table of jobs, for `trainwatch ps`."""

import os
import shlex
from collections.abc import Callable, Sequence

from trainwatch.model import words
from trainwatch.model.kinds import ADVICE_KINDS
from trainwatch.model.outputs import JobRow
from trainwatch.parse.commands import script_path
from trainwatch.report import glance
from trainwatch.report.plain import plain
from trainwatch.report.table import labelled_table, table

_HEADER = ("PID", "SCRIPT", "FOLDER", "AGE", "STEP", "LEFT", "STEP TIME", "LOSS", "MEMORY", "GPUS", "INCIDENTS")
# Where a row does not fit, its folder and incidents go on a second line, and then these, each in these words.
_MOVED_NEXT = {"GPUS": "GPUs {}", "AGE": "{} old", "MEMORY": "{}"}
_NUMBERS = ("PID", "AGE", "STEP", "LEFT", "STEP TIME", "LOSS", "MEMORY")
_UNKNOWN = "-"
_CUT = "..."
_IN_EPOCH = "*"
# With less room than this, a name could not be told from its neighbours.
MIN_FOLDER_CHARS, MIN_SCRIPT_CHARS = 16, 12
MAX_SCRIPT_CHARS = 32
MAX_ARGUMENT_CHARS = 40  # More would push what follows them off the line.
OLD_FIGURES_S = 10.0  # Younger figures are shown without their age.

_Cells = dict[str, str]


def render(rows: Sequence[JobRow], columns: int, home: str) -> list[str]:
    """Returns the table, and below it the open incidents and the commands to attach.

    Where one line for a job would not fit, its folder and its incidents go on a second.
    """
    if not rows:
        return ["No training job of yours is running on this machine."]
    cells = [_cells(row, home) for row in rows]
    lines = _one_line_each(cells, columns) or _two_lines_each(cells, columns)
    notes = [
        f"{each.kind.upper()}  {_named(row)}: {glance.headline(each)}" for row in rows for each in row.open_incidents
    ]
    notes += filter(None, map(_note, rows))
    if any(_left(row).endswith(_IN_EPOCH) for row in rows):
        notes.append(f"{_IN_EPOCH} in this epoch. The job does not show how many there are.")
    return [*lines, "", *notes] if notes else lines


def short_folder(folder: str, home: str) -> str:
    """Returns the folder as a shell's prompt shows it."""
    is_at_home = len(home) > 1 and os.path.join(folder, "").startswith(os.path.join(home, ""))
    return f"~{folder[len(home.rstrip('/')) :]}" if is_at_home else folder


def in_brief(row: JobRow) -> str:
    """Returns a phrase such as "train.py (pid 4312, STALL)"."""
    state = "not watched" if row.attach else _faults(row)
    return f"{row.script} (pid {row.pid}, {state})" if state else _named(row)


def unwatched_lines(row: JobRow) -> list[str]:
    """Returns what `status` can say of a job that has no watcher."""
    facts = {
        "Command": shlex.join(row.command),
        "Folder": row.folder,
        "Memory": f"about {words.size(row.memory_bytes)}" if row.memory_bytes else "",
        "GPUs": words.spans(row.gpus or []),
    }
    return [
        f"{_named(row)} has run for {words.duration(row.age_s)}, and is not watched.",
        *labelled_table({label: text for label, text in facts.items() if text}),
        f"To watch it: {row.attach}",
    ]


def _one_line_each(cells: list[_Cells], columns: int) -> list[str] | None:
    shortened = _fitted(_HEADER, cells, columns, "FOLDER", MIN_FOLDER_CHARS, _end_of)
    return shortened if _width(shortened) <= columns else None


def _two_lines_each(cells: list[_Cells], columns: int) -> list[str]:
    for count in range(len(_MOVED_NEXT) + 1):
        moved = list(_MOVED_NEXT)[:count]
        header = [name for name in _HEADER if name not in ("FOLDER", "INCIDENTS", *moved)]
        title, *first_lines = _fitted(header, cells, columns, "SCRIPT", MIN_SCRIPT_CHARS, _middle_cut)
        if _width([title, *first_lines]) <= columns:
            break
    indent = " " * title.index("SCRIPT")
    lines = [title]
    for line, row in zip(first_lines, cells, strict=True):
        phrases = [_MOVED_NEXT[name].format(row[name]) for name in moved if row[name] != _UNKNOWN]
        rest = "; ".join([*phrases, "no incidents" if row["INCIDENTS"] == "none" else row["INCIDENTS"]])
        room = max(MIN_FOLDER_CHARS, columns - len(f"{indent}in ; {rest}"))
        lines += [line, f"{indent}in {_end_of(row['FOLDER'], room)}; {rest}"]
    return lines


def _fitted(
    header: Sequence[str], cells: list[_Cells], columns: int, name: str, least: int, cut: Callable[[str, int], str]
) -> list[str]:
    """Returns the table, with the named column cut as far as it takes to fit, but not below `least` characters."""
    surplus = max(0, _width(_table(header, cells)) - columns)
    room = max(least, max(len(row[name]) for row in cells) - surplus)
    return _table(header, [row | {name: cut(row[name], room)} for row in cells])


def _table(header: Sequence[str], cells: list[_Cells]) -> list[str]:
    numbers = [column for column, name in enumerate(header) if name in _NUMBERS]
    return table([header, *([row[name] for name in header] for row in cells)], right_aligned=numbers)


def _width(lines: list[str]) -> int:
    return max(map(len, lines))


def _end_of(text: str, room: int) -> str:
    return text if len(text) <= room else _CUT + text[len(_CUT) - room :]


def arguments_of(command: list[str]) -> str:
    """Returns what follows the script, which tells the runs of one script apart."""
    path = script_path(command)
    arguments = shlex.join(command[command.index(path) + 1 if path else 1 :])
    # A cut between words would leave nothing of a config's long path.
    return _middle_cut(arguments, MAX_ARGUMENT_CHARS)


def _middle_cut(text: str, room: int) -> str:
    """Keeps both ends, since the scripts of one project often differ only in their last word."""
    head = (room - len(_CUT)) // 2
    return text if len(text) <= room else text[:head] + _CUT + text[len(_CUT) + head - room :]


def _cells(row: JobRow, home: str) -> _Cells:
    memory = words.size(row.memory_bytes) if row.memory_bytes else ""
    cells = [
        str(row.pid),
        _middle_cut(plain(row.script), MAX_SCRIPT_CHARS),
        plain(short_folder(row.folder, home)),
        words.duration(row.age_s),
        _step(row),
        _left(row),
        _step_time(row),
        glance.number(row.loss),
        f"~{memory}" if memory and row.figures_age_s is None else memory,
        "?" if row.gpus is None and row.state != "starting" else words.spans(row.gpus or []).replace(" ", ""),
        _incidents(row),
    ]
    return {name: cell or _UNKNOWN for name, cell in zip(_HEADER, cells, strict=True)}


def _step(row: JobRow) -> str:
    return "/".join(map(glance.number, [row.step, row.total_steps] if row.total_steps else [row.step]))


def _left(row: JobRow) -> str:
    if row.remaining_s is not None:
        return words.duration(max(row.remaining_s, 1.0))
    return "" if row.epoch_remaining_s is None else words.duration(max(row.epoch_remaining_s, 1.0)) + _IN_EPOCH


def _step_time(row: JobRow) -> str:
    if not row.step_s:
        return ""
    return words.duration(row.step_s) + ("" if row.step_unit == "step" else f"/{row.step_unit.split()[-1]}")


def _faults(row: JobRow) -> str:
    kinds = dict.fromkeys(incident.kind for incident in row.open_incidents)
    return ", ".join(kind.upper() for kind in kinds if kind not in ADVICE_KINDS)


def _incidents(row: JobRow) -> str:
    if row.state == "watched":
        return _faults(row) or ("advice" if row.open_incidents else "none")
    return {"unwatched": "not watched", "starting": "starting", "silent": "no answer"}[row.state]


def _named(row: JobRow) -> str:
    return f"{row.script} (pid {row.pid})"


def _note(row: JobRow) -> str:
    if row.attach:
        return f"To watch {row.script}: {row.attach}"
    if row.figures_age_s is None:
        return f"The watcher of {_named(row)} is frozen, or of an earlier release." if row.state == "silent" else ""
    if row.state == "silent" or row.figures_age_s > OLD_FIGURES_S:
        return f"The watcher of {_named(row)} did not answer. Its figures are {words.duration(row.figures_age_s)} old."
    return ""
