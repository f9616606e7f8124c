"""Puts incidents and snapshots into words, for the sections that the text, Markdown and HTML reports share."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trainwatch.model import words
from trainwatch.model.incident import Culprit, Gain, Incident, RankPlace, ThreadStack
from trainwatch.model.kinds import ADVICE_KINDS
from trainwatch.model.snapshot import Snapshot, TimeSpent
from trainwatch.model.step_stats import time_per_step
from trainwatch.report import glance, headline, time_split
from trainwatch.report.document import Document
from trainwatch.report.table import table
from trainwatch.report.terminal import is_own_frame

# Many threads may share one stack, and their names must fit in its heading.
THREADS_LISTED = 4
# Two step times that differ by less than this share are not both worth reading.
SAME_STEP_TIME_WITHIN = 0.1

_ENVIRONMENT_PATH = re.compile(r"^.*/(?:site|dist)-packages/|^.*/lib(?:64)?/(?=python\d)")


class TitledList(NamedTuple):
    title: str
    lines: Sequence[str]
    is_advice: bool = False


class SourceLine(NamedTuple):
    number: int
    text: str
    is_culprit: bool

    def with_margin(self) -> str:
        """Returns the line with its number, and with ">" if it is the culprit."""
        return f"{'>' if self.is_culprit else ' '} {self.number:>4}  {self.text}"


def known(facts: Mapping[str, object]) -> dict[str, str]:
    """Returns the facts that have a value, as text."""
    return {label: str(value) for label, value in facts.items() if value}


def heading(incident: Incident, separator: str) -> str:
    """Returns the incident's kind and headline."""
    resolved = " (resolved)" if incident.status == "resolved" else ""
    return f"{incident.kind.upper()}{separator}{incident.headline}{resolved}"


def incident_facts(incident: Incident) -> dict[str, str]:
    """Returns the incident's cause, culprit and times, by label."""
    return known(
        {
            "Cause": f"{incident.cause} ({incident.confidence} confidence)",
            "Status": "advice; nothing has gone wrong" if is_advice(incident) else incident.status,
            "Gain": _gain(incident.gain) if incident.gain else None,
            "Caused by": incident.caused_by,
            **_culprit_facts(incident.culprit or Culprit()),
            "Full at": headline.date(incident.forecast.full_at or "") if incident.forecast else None,
            "Began": headline.date(incident.began_at or ""),
            "Detected": headline.date(incident.opened_at or ""),
            "Resolved": headline.date(incident.resolved_at or ""),
        }
    )


def is_advice(incident: Incident) -> bool:
    return incident.kind in ADVICE_KINDS


def _gain(gain: Gain) -> str:
    if gain.speedup:
        speedup = f"{'at least' if gain.is_lower_bound else 'about'} {gain.speedup:g} times as fast"
    else:
        speedup = "cannot be predicted from a profile"
    return f"{speedup}; it takes {gain.share:.0%} of the training time" if gain.share else speedup


def _culprit_facts(culprit: Culprit) -> dict[str, str | None]:
    identity = {name: getattr(culprit, name) for name in ("role", "rank", "pid", "thread", "host")}
    return {
        "Culprit": ", ".join(f"{name} {value}" for name, value in identity.items() if value is not None) or "unknown",
        "Operator": culprit.operator,
        "Package": f"{culprit.package} {culprit.package_version}" if culprit.package_version else None,
        "GPU": f"{culprit.gpu}, {culprit.gpu_uuid}" if culprit.gpu else None,
        "Variable": culprit.variable,
    }


def lists_of(incident: Incident) -> list[TitledList]:
    """Returns the incident's lists that are not empty, in the order in which a report shows them."""
    lists = [
        TitledList("Why", incident.evidence),
        TitledList("What to do", incident.advice, is_advice=True),
        TitledList("Ruled out", incident.ruled_out),
        TitledList("What trainwatch could not see", incident.unseen),
        TitledList("What happened next", incident.outcome),
        TitledList("Ranks", [_rank_line(place) for place in incident.ranks]),
    ]
    return [titled for titled in lists if titled.lines]


def _rank_line(place: RankPlace) -> str:
    location = f", at {place.frames[0]}" if place.frames else ""
    hosts = f" on {place.hosts}" if place.hosts else ""
    return f"{place.ranks}{hosts}: {place.doing}{location}"


def source_lines(incident: Incident) -> list[SourceLine]:
    """Returns the culprit's line, with the lines around it where the incident has them."""
    culprit = incident.culprit
    if culprit is None or culprit.line is None:
        return []
    if culprit.excerpt:
        numbered = enumerate(culprit.excerpt.lines, culprit.excerpt.first_line)
        return [SourceLine(number, text, number == culprit.line) for number, text in numbered]
    return [SourceLine(culprit.line, culprit.source, True)] if culprit.source else []


def without_margins(lines: Sequence[SourceLine]) -> list[SourceLine]:
    """Removes the indent that all lines share and the empty lines at both ends, to leave room on a phone."""
    filled = [index for index, line in enumerate(lines) if line.text.strip()]
    kept = lines[filled[0] : filled[-1] + 1] if filled else []
    indent = min((len(lines[index].text) - len(lines[index].text.lstrip()) for index in filled), default=0)
    return [line._replace(text=line.text[indent:]) for line in kept]


def stack_lines(stacks: Sequence[ThreadStack]) -> list[str]:
    """Returns each stack as a heading and its indented frames."""
    lines = []
    for stack in in_reading_order(stacks):
        lines.append(f"{thread_names(stack)}: {stack.doing}")
        lines += [f"    {short_frame(frame)}" for frame in stack.frames]
    return lines


def in_reading_order(stacks: Sequence[ThreadStack]) -> list[ThreadStack]:
    """Puts the stacks with user code first, since most others are background threads of libraries."""
    return sorted(stacks, key=lambda stack: not any(map(is_own_frame, stack.frames)))


def thread_names(stack: ThreadStack) -> str:
    return words.listed(list(dict.fromkeys(stack.who)), THREADS_LISTED)


def short_frame(frame: str) -> str:
    """Returns a library's frame without the path of its Python environment."""
    return _ENVIRONMENT_PATH.sub("", frame)


def node_of(snapshot: Snapshot) -> str:
    """Returns the host's name, with its ranks if other watchers have the rest."""
    job = snapshot.job
    return f"{job.host} (rank {job.ranks_here})" if job.has_ranks_elsewhere else job.host


def summary_title(summary: Snapshot, document: Document) -> str:
    """Tells one watcher's summary from the others. The headline says all of that about an only one."""
    if len(document.summaries) == 1:
        return "The run"
    subject = f"Restart {summary.restarts}" if summary.restarts else "The job"
    if summary.job.job_id:
        subject += f" on {node_of(summary)}"
    if len(document.summaries) > len(document.latest) and summary.started_at:
        subject += f", started {headline.date(summary.started_at)},"
    return f"{subject} {headline.how_it_ended(summary)}"


def main_summary(document: Document) -> Snapshot:
    """Returns a summary of the latest start that has the loss. Of several nodes, often only one prints it."""
    latest = {node.job.watcher for node in document.latest}
    return max(document.summaries, key=lambda summary: (summary.job.watcher in latest, summary.loss is not None))


def caveat(document: Document) -> str:
    """Says what was never seen, without which "No incidents" would promise too much."""
    blind_spots = [summary.blind_spot for summary in document.summaries if summary.blind_spot]
    missing = dict.fromkeys(what for blind_spot in blind_spots for what in blind_spot.missing)
    return f"But no {' or '.join(missing)} was seen." if missing and not document.chains else ""


def summary_facts(summary: Snapshot) -> dict[str, str]:
    """Returns how far the run got and what it used, by label."""
    facts = glance.training_facts(summary) | {"Step time": _step_times(summary)}
    if summary.start_up_s:
        facts["Start-up"] = f"{words.duration(summary.start_up_s)} until the first step"
    if not summary.phases:
        facts["Time spent"] = "; ".join(map(_time_spent, summary.time_spent))
    if summary.peak_memory_bytes:
        facts["Memory"] = f"{words.size(summary.peak_memory_bytes)} peak, {glance.MEMORY_MEANING}"
    if summary.mean_gpu_percent is not None:
        names = words.listed([gpu.name for gpu in summary.gpus])
        facts["GPU"] = f"{summary.mean_gpu_percent:.0f}% average utilization{names and ' of '}{names}"
    unseen = [f"{summary.blind_spot.text} {summary.blind_spot.fix}"] if summary.blind_spot else summary.unseen
    facts["Not seen"] = " ".join(unseen)
    facts["Sensors"] = failing_sensors(summary)
    return known(facts)


def time_split_lines(snapshot: Snapshot) -> list[str]:
    """Returns a heading and a line for each phase, or nothing if the run has not been profiled."""
    rows = [(row.title, row.percent, row.duration, row.place, row.source) for row in time_split.rows(snapshot)]
    lines = [*table(rows, right_aligned=(1, 2)), time_split.caveat(snapshot)] if rows else []
    return [time_split.HEADING, *(f"  {line}".rstrip() for line in lines if line)] if lines else []


def _step_times(summary: Snapshot) -> str:
    """Returns the last step time, and the mean of the whole run if that differs."""
    last_s, mean_s = summary.step_s, summary.mean_step_s
    if not mean_s or (last_s and abs(mean_s - last_s) <= SAME_STEP_TIME_WITHIN * last_s):
        return step_time(summary)
    mean = f"{time_per_step(mean_s, summary.step_unit or 'step')} over the whole run, pauses included"
    return f"{step_time(summary)} at the end; {mean}" if last_s else mean


def _time_spent(spent: TimeSpent) -> str:
    activity = f" ({spent.doing})" if spent.doing else ""
    return f"{spent.share:.0%} {spent.place}{activity}"


def failing_sensors(snapshot: Snapshot) -> str:
    return "; ".join(f"{name} is failing: {reason}" for name, reason in snapshot.failing_sensors.items())


def step_time(snapshot: Snapshot) -> str:
    """Returns the step time, such as "0.12 s/step", or an empty string if it is not known."""
    return time_per_step(snapshot.step_s, snapshot.step_unit or "step") if snapshot.step_s else ""
