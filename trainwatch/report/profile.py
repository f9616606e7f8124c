"""Renders where a running job's time goes, for `trainwatch profile`."""

import shlex
from collections.abc import Sequence

from trainwatch.model import words
from trainwatch.model.job_profile import JobProfile, LineTime, ProcessGroup
from trainwatch.model.phases import phase_title
from trainwatch.report.plain import as_blocks, plain
from trainwatch.report.screen import CONTINUATION_INDENT
from trainwatch.report.table import table
from trainwatch.report.terminal import culprit_lines

# These keep a process to a few lines. The JSON output has more.
GROUPS_SHOWN = 12
LINES_PER_PHASE = 3
SMALLEST_PHASE_SHARE = 0.01
SMALLEST_FURTHER_LINE_SHARE = 0.05
SOURCE_CHARS = 60
PIDS_SHOWN = 4


def render(profile: JobProfile) -> str:
    gpu = "" if profile.gpu_percent is None else f", at {profile.gpu_percent:.0f}% GPU utilization"
    blocks = [[f"{words.duration(profile.seconds)} of {shlex.join(profile.job.command)}{gpu}"]]
    blocks += [[_title(group), *_rows(group)] for group in profile.groups[:GROUPS_SHOWN]]
    if left_out := sum(len(group.pids) for group in profile.groups[GROUPS_SHOWN:]):
        blocks.append([f"--format json has the other processes, {left_out} in all."])
    return as_blocks([*blocks, _verdict(profile), [f"Not seen: {gap}." for gap in profile.unseen]])


def _title(group: ProcessGroup) -> str:
    is_one = len(group.pids) == 1
    ranks = f"{'rank' if len(group.ranks) == 1 else 'ranks'} {words.spans(group.ranks)}"
    if group.role == "rank":
        name = words.sentence(ranks)
    elif group.role == "main":
        name = "The main process" if is_one else f"{len(group.pids)} training processes"
    else:
        noun = "DataLoader worker" if group.role == "dataloader_worker" else "other process"
        name = f"1 {noun}" if is_one else f"{len(group.pids)} {noun}{'es' if noun.endswith('s') else 's'}"
        name += f" of {ranks}" if group.ranks else ""
    pids = words.listed([str(pid) for pid in group.pids], PIDS_SHOWN)
    return f"{name} (pid {pids}), {group.cpu_percent:.0f}% CPU{'' if is_one else ' each'}"


def _rows(group: ProcessGroup) -> list[str]:
    rows: list[tuple[str, ...]] = [("PHASE", "TIME", "LINE", "TIME", "SOURCE")]
    for phase in group.phases:
        if phase.share >= SMALLEST_PHASE_SHARE:
            rows += _rows_of(phase_title(phase.phase), f"{phase.share:.0%}", phase.lines, phase.share_without_line)
    if group.other_threads and group.other_threads[0].share >= SMALLEST_FURTHER_LINE_SHARE:
        rows += _rows_of("in other threads", "", group.other_threads)
    return [f"  {line}".rstrip() for line in table(rows, right_aligned=(1, 3))]


def _rows_of(title: str, share: str, lines: Sequence[LineTime], without_line: float = 0.0) -> list[tuple[str, ...]]:
    # An idle worker is in no line of the user's.
    entries = [(line.share, _cells(line)) for line in lines[:LINES_PER_PHASE]]
    entries.append((without_line, ("(no line of yours)", f"{without_line:.0%}", "")))
    (_, first), *further = sorted(entries, key=lambda entry: -entry[0])
    shown = [cells for line_share, cells in further if line_share >= SMALLEST_FURTHER_LINE_SHARE]
    return [(title, share, *first), *(("", "", *cells) for cells in shown)]


def _cells(line: LineTime) -> tuple[str, str, str]:
    source = line.source if len(line.source) <= SOURCE_CHARS else f"{line.source[: SOURCE_CHARS - 3]}..."
    return plain(f"{line.file.rpartition('/')[2]}:{line.line} in {line.function}"), f"{line.share:.0%}", plain(source)


def _verdict(profile: JobProfile) -> list[str]:
    verdict = profile.verdict
    if not profile.is_judged and profile.standing_still:
        pids = words.listed([str(pid) for pid in profile.standing_still], PIDS_SHOWN)
        return [
            f"No step was seen to end in pid {pids}. The job may hang, or be in one long piece of work.",
            f"To find the cause of a hang: trainwatch attach {profile.job.pid}, or trainwatch status if it is watched.",
            "If its steps are that long, raise --seconds.",
        ]
    if not profile.is_judged:
        return ["The job was seen too briefly to name a bottleneck."]
    if verdict is None:
        return ["No known bottleneck takes a quarter of the time. Whether a line needs its time is not judged."]
    rows = {"Why": " ".join(verdict.evidence), "Next": " ".join(verdict.advice)}
    lines = [f"{verdict.kind.upper()}  {verdict.headline}", *culprit_lines(verdict.culprit)]
    return lines + [f"  {label}".ljust(CONTINUATION_INDENT) + text for label, text in rows.items() if text]
