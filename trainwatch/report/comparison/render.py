"""Lays out a comparison as text or as Markdown.

cli/overwriting.py recognises an earlier comparison by its first line, so that line keeps its form.
"""

import shlex
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from trainwatch.model import words
from trainwatch.model.comparison import Changes, ComparedRun, Comparison, Figures, FileChange, Texts
from trainwatch.model.phases import phase_title
from trainwatch.report import glance, markdown
from trainwatch.report.comparison.timing import growth, precisely
from trainwatch.report.plain import as_blocks
from trainwatch.report.table import table

# These keep a comparison short enough to read, and to paste into a bug tracker. The JSON has the rest.
ROWS_SHOWN = 30
DIFF_LINES_SHOWN = 200  # This is for all files together.
DIFF_LINES_OF_A_FILE = 80
MAX_LINE_CHARS = 160
MAX_CELL_CHARS = 70

_UNKNOWN = "-"
_MACHINE_TITLES = {"cpu": "CPU", "gpus": "GPUs", "cpu_quota": "CPU quota"}

Row = tuple[str, ...]


class _Table(NamedTuple):
    header: Row
    rows: list[Row]
    holds_figures: bool = False


class _Diff(NamedTuple):
    title: str
    lines: list[str]


def as_text(comparison: Comparison) -> str:
    blocks = [[f"COMPARISON  {comparison.headline}", *(f"  - {line}" for line in comparison.explanation)]]
    blocks.append([f"{label}:  {_identity(run)}" for label, run in zip("AB", comparison.runs, strict=True)])
    for each in _tables(comparison):
        blocks.append(table([each.header, *each.rows], right_aligned=(1, 2, 3) if each.holds_figures else ()))
    blocks += [[diff.title, *(f"  | {line}".rstrip() for line in diff.lines)] for diff in _diffs(comparison.changes)]
    blocks.append(_last_lines(comparison))
    return as_blocks(blocks)


def as_markdown(comparison: Comparison) -> str:
    blocks = [f"## Comparison: {markdown.literal(comparison.headline)}", markdown.bullets(comparison.explanation)]
    runs = zip("AB", comparison.runs, strict=True)
    blocks += [f"**{label}:** {markdown.literal(_identity(run))}" for label, run in runs]
    for each in _tables(comparison):
        blocks.append(markdown.grid(each.header, each.rows, right_aligned=(1, 2, 3) if each.holds_figures else ()))
    for diff in _diffs(comparison.changes):
        blocks += [f"**{markdown.literal(diff.title)}**", markdown.fenced(diff.lines, "diff")]
    blocks += map(markdown.literal, _last_lines(comparison))
    return "\n\n".join(block for block in blocks if block) + "\n"


def _identity(run: ComparedRun) -> str:
    return f"{run.run}, `{_cut(shlex.join(run.command), MAX_LINE_CHARS)}` on {run.host}, {run.outcome}"


def _tables(comparison: Comparison) -> list[_Table]:
    changes = comparison.changes
    tables = [
        _overview(comparison),
        _phases(comparison),
        _functions(comparison),
        _changed("Arguments", [("", pair) for pair in changes.arguments]),
        _changed("Variable", list(changes.environment.items())),
        _changed("Machine", _titled(changes.machine)),
        _changed("Package", list(changes.packages.items())),
        _changed("Code", [("commit", changes.commit)] if changes.commit else []),
    ]
    return [each for each in tables if each.rows]


def _overview(comparison: Comparison) -> _Table:
    validation_names = dict.fromkeys(name for run in comparison.runs for name in run.validation)
    describers: dict[str, Callable[[ComparedRun], object]] = {
        "Ran for": lambda run: words.duration(run.elapsed_s),
        "Start-up": lambda run: run.start_up_s and words.duration(run.start_up_s),
        "Step time": lambda run: run.step_s and precisely(run.step_s, run.step_unit),
        "Last step": lambda run: run.step and f"{run.step:.10g}",
        "Last loss": lambda run: f"{run.loss:.4g}" if isinstance(run.loss, int | float) else run.loss,
        **{f"Last {name}": partial(_validation_value, name) for name in validation_names},
        "Peak memory": lambda run: run.peak_memory_bytes and words.size(run.peak_memory_bytes),
        "GPU utilization": lambda run: run.mean_gpu_percent is not None and f"{run.mean_gpu_percent:.0f}%",
        "GPU memory": lambda run: run.gpu_memory_bytes and words.size(run.gpu_memory_bytes),
        "Incidents": lambda run: words.listed(list(dict.fromkeys(run.incidents))) or "none",
    }
    rows = [(label, *(str(say(run) or _UNKNOWN) for run in comparison.runs)) for label, say in describers.items()]
    return _Table(("", "A", "B"), [row for row in rows if set(row[1:]) != {_UNKNOWN}], holds_figures=True)


def _validation_value(name: str, run: ComparedRun) -> str:
    return glance.number(run.validation.get(name))


def _phases(comparison: Comparison) -> _Table:
    phases = comparison.phases
    if any(seconds is not None for phase in phases for seconds in phase.step_s):
        rows = [(phase_title(phase.phase), *_times(phase.step_s, None not in phase.step_s)) for phase in phases]
        return _Table((f"Time per {comparison.runs[0].step_unit}", "A", "B", "B - A"), rows, holds_figures=True)
    shares = [
        (phase_title(phase.phase), *(_UNKNOWN if share is None else f"{share:.0%}" for share in phase.share))
        for phase in phases
    ]
    return _Table(("Share of the training", "A", "B"), shares, holds_figures=True)


def _functions(comparison: Comparison) -> _Table:
    rows = [
        (_cut(f"{each.function} ({each.file}:{each.line})", MAX_CELL_CHARS), *_times(each.step_s, True))
        for each in comparison.functions
    ]
    return _Table(("Functions that differ most", "A", "B", "B - A"), rows, holds_figures=True)


def _times(step_s: Figures, has_difference: bool) -> Row:
    difference_s = growth(step_s)
    sign = "+" if difference_s > 0 else "-" if difference_s else ""
    times = [_UNKNOWN if seconds is None else precisely(seconds) for seconds in step_s]
    return *times, f"{sign}{precisely(abs(difference_s))}" if has_difference else _UNKNOWN


def _titled(machine: Mapping[str, Texts]) -> list[tuple[str, Texts]]:
    return [(_MACHINE_TITLES.get(name, name.replace("_", " ")), pair) for name, pair in machine.items()]


def _changed(title: str, pairs: list[tuple[str, Texts]]) -> _Table:
    rows = [
        (name, *(_UNKNOWN if text is None else _cut(text, MAX_CELL_CHARS) or "''" for text in pair))
        for name, pair in pairs[:ROWS_SHOWN]
    ]
    if len(pairs) > ROWS_SHOWN:
        rows.append((f"and {len(pairs) - ROWS_SHOWN} more", "", ""))
    return _Table((title, "A", "B"), rows)


def _diffs(changes: Changes) -> Iterator[_Diff]:
    room = DIFF_LINES_SHOWN
    for change in changes.files[:ROWS_SHOWN]:
        shown = [_cut(line, MAX_LINE_CHARS) for line in change.lines[: min(room, DIFF_LINES_OF_A_FILE)]]
        room -= len(shown)
        if left_out := len(change.lines) + change.lines_left_out - len(shown):
            shown.append(f"... and {words.count(left_out, 'more line')}: see --format json")
        yield _Diff(_title_of(change), shown)
    if len(changes.files) > ROWS_SHOWN:
        yield _Diff(f"And {words.count(len(changes.files) - ROWS_SHOWN, 'more file')}: see --format json", [])


def _title_of(change: FileChange) -> str:
    old, new = change.file
    if old is None or new is None:
        return f"Only {'A' if old else 'B'} uses {old or new}"
    title = f"Edited: {new}" if old == new else f"From {old} to {new}"
    return title if change.lines else f"{title}. There is no diff, since a run has not kept the text"


def _last_lines(comparison: Comparison) -> list[str]:
    unchanged = comparison.changes.unchanged
    return [*([f"The same in both: {', '.join(unchanged)}."] if unchanged else []), *comparison.notes]


def _cut(text: str, chars: int) -> str:
    return text if len(text) <= chars else f"{text[: chars - 3]}..."
