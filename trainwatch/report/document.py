"""What a report holds, whatever its format: stories, the open ones first, and a summary of each watcher's run."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import msgspec

from trainwatch.model import words
from trainwatch.model.incident import Incident, JobFacts, ThreadStack
from trainwatch.model.snapshot import Snapshot
from trainwatch.parse.user_code import is_users

T = TypeVar("T")

NAMES_LISTED = 4

_LIBRARY = re.compile(r"^.*/(?:site|dist)-packages/|^.*/lib(?:64)?/(?=python\d)")
_NEVER_CUT = ("moments", "packages")


@dataclass
class IncidentChain:
    """An incident, and those that it led to."""

    incidents: list[Incident]

    @property
    def first(self) -> Incident:
        return self.incidents[0]

    @property
    def is_open(self) -> bool:
        return any(each.status == "open" for each in self.incidents)

    def told_once(self) -> list[Incident]:
        """Each without what an earlier one has said. Only the last has the output."""
        said: set[str] = set()
        told = []
        for each in self.incidents:
            retold = ("It follows from this", "The line behind it is") if said else ()
            evidence = [line for line in each.evidence if not line.startswith(retold)]
            fresh = {
                name: [line for line in getattr(each, name) if line not in said]
                for name in ("advice", "unseen", "outcome")
            }
            said |= {each.headline, *each.advice, *each.unseen, *each.outcome}
            output = each.output if each is self.incidents[-1] else []
            told.append(msgspec.structs.replace(each, evidence=evidence, output=output, **fresh))
        return told


@dataclass
class Document:
    chains: list[IncidentChain]
    summaries: list[Snapshot] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    if_none: str = "No incidents."


class Limits(NamedTuple):
    chains: int
    items: int  # in any list
    chars: int  # in any text


def chains_in(incidents: Mapping[tuple[object, str], Incident]) -> list[IncidentChain]:
    """By folder and by name, such as "001-stall", in the order in which they opened."""
    chain_of: dict[tuple[object, str], IncidentChain] = {}
    chains = []
    for (folder, name), incident in incidents.items():
        if (chain := chain_of.get((folder, incident.caused_by or ""))) is None:
            chains.append(chain := IncidentChain([]))
        chain.incidents.append(incident)
        chain_of[folder, name] = chain
    return sorted(chains, key=lambda each: (not each.is_open, each.incidents[-1].kind not in ("crash", "stall")))


def within(document: Document, limits: Limits) -> Document:
    def cut(value: Any, name: str = "") -> Any:
        if isinstance(value, str):
            return value if len(value) <= limits.chars else f"{value[: limits.chars]} [cut]"
        if isinstance(value, dict):
            items = list(value.items())[: max(limits.items, 40)]
            return {key[: limits.chars]: cut(each, key) for key, each in items}
        if isinstance(value, list) and name not in _NEVER_CUT:
            return [cut(each) for each in (value[-limits.items :] if name == "output" else value[: limits.items])]
        return value

    def shorter(each: T) -> T:
        return msgspec.convert(cut(msgspec.to_builtins(each)), type(each))

    chains = [
        IncidentChain([shorter(each) for each in [chain.first, *chain.incidents[1:][-limits.chains :]]])
        for chain in document.chains[: limits.chains]
    ]
    notes = [cut(each) for each in document.notes[: limits.items]]
    for left_out, noun in [(len(document.chains), "incidents"), (len(document.summaries), "watchers' summaries")]:
        if left_out > limits.chains:
            notes.append(f"{left_out - limits.chains} more {noun} are left out. --format json has them all.")
    return Document(chains, [shorter(each) for each in document.summaries[-limits.chains :]], notes, document.if_none)


def verdict_facts(incident: Incident) -> dict[str, str]:
    culprit = incident.culprit
    who = {name: getattr(culprit, name) for name in ("role", "rank", "pid", "thread", "host")} if culprit else {}
    facts = {
        "Cause": f"{incident.cause} ({incident.confidence} confidence)",
        "Status": incident.status,
        "Caused by": incident.caused_by,
        "Culprit": ", ".join(f"{name} {value}" for name, value in who.items() if value is not None) or "not known",
        "Operator": culprit and culprit.operator,
        "Package": culprit and culprit.package_version and f"{culprit.package} {culprit.package_version}",
        "Card": culprit and culprit.gpu and f"{culprit.gpu}, {culprit.gpu_uuid}",
        "Variable": culprit and culprit.variable,
        "Full at": incident.forecast and incident.forecast.full_at,
        "Began": incident.began_at,
        "Opened": incident.opened_at,
        "Resolved": incident.resolved_at,
    }
    return {label: str(value) for label, value in facts.items() if value}


def job_facts(document: Document) -> dict[str, str]:
    jobs = [
        *(each.job for each in reversed(document.summaries)),
        *(each.incidents[-1].job for each in document.chains),
    ]
    return _facts_of(next(filter(None, jobs), None))


def _facts_of(job: JobFacts | None) -> dict[str, str]:
    if job is None:
        return {}
    facts = {
        "Command": shlex.join(job.command),
        "Job": job.job_id,
        "Ranks": job.ranks,
        "Folder": job.cwd,
        "Commit": job.git_commit,
        "System": job.system,
        "Python": job.python,
        "Packages": ", ".join(f"{name} {version}" for name, version in sorted(job.packages.items())),
        "Driver": job.driver,
        "trainwatch": job.trainwatch,
    }
    return {label: str(value) for label, value in facts.items() if value}


def node_of(summary: Snapshot) -> str:
    job = summary.job
    return f"{job.host} (rank {job.ranks_here})" if job.has_ranks_elsewhere else job.host


def summary_title(summary: Snapshot) -> str:
    again = f"Restart {summary.restarts}" if summary.restarts else "The job"
    where = f" on {node_of(summary)}" if summary.job.job_id else ""
    if summary.ending:
        return f"{again}{where} {summary.ending} after {words.duration(summary.elapsed_s)}"
    return f"{again}{where} had run for {words.duration(summary.elapsed_s)} at the last reading"


def summary_facts(summary: Snapshot) -> dict[str, str]:
    spent = [
        f"{each.share:.0%} {each.place}" + (f" ({each.doing})" if each.doing else "") for each in summary.time_spent
    ]
    gpus = words.listed([each.name for each in summary.gpus])
    facts = {
        "Reached": position(summary),
        "Pace": pace(summary),
        "Start-up": summary.start_up_s and f"{words.duration(summary.start_up_s)} before the first step",
        "Time": "; ".join(spent),
        "Memory": summary.peak_memory_bytes
        and f"{words.size(summary.peak_memory_bytes)} at its peak, mapped files aside",
        "GPU": summary.mean_gpu_percent is not None and f"{summary.mean_gpu_percent:.0f}% busy on average: {gpus}",
        "Unseen": "; ".join(f"{name}: {why}" for name, why in summary.failing_sensors.items()),
    }
    return {label: str(value) for label, value in facts.items() if value}


def position(now: Snapshot) -> str:
    values = {"step": now.step, "epoch": now.epoch, "loss": now.loss}
    shown = {
        name: value if isinstance(value, str) else f"{value:.10g}"
        for name, value in values.items()
        if value is not None
    }
    return ", ".join(f"{name} {value}" for name, value in shown.items())


def pace(now: Snapshot) -> str:
    return f"{words.duration(now.step_s)} {words.each(now.step_unit or 'step')}" if now.step_s else ""


def lists_of(incident: Incident) -> dict[str, Sequence[str]]:
    ranks = [
        f"{each.ranks} on {each.hosts or 'an unknown host'}: {each.doing}"
        + "".join(f", at {at}" for at in each.frames[:1])
        for each in incident.ranks
    ]
    lists = {
        "Why": incident.evidence,
        "What to do": incident.advice,
        "Ruled out": incident.ruled_out,
        "What could not be seen": incident.unseen,
        "Afterwards": incident.outcome,
        "Ranks": ranks,
    }
    return {title: lines for title, lines in lists.items() if lines}


def stack_lines(stacks: Sequence[ThreadStack]) -> list[str]:
    return [
        line
        for stack in in_reading_order(stacks)
        for line in [f"{names_in(stack)}: {stack.doing}", *(f"    {short_frame(each)}" for each in stack.frames)]
    ]


def in_reading_order(stacks: Sequence[ThreadStack]) -> list[ThreadStack]:
    """Those in the user's code first: most others are threads that libraries keep."""
    return sorted(stacks, key=lambda each: not any(map(is_own_frame, each.frames)))


def names_in(stack: ThreadStack) -> str:
    return words.listed(list(dict.fromkeys(stack.who)), NAMES_LISTED)


def short_frame(frame: str) -> str:
    """A library's frame without the path of its environment."""
    return _LIBRARY.sub("", frame)


def is_own_frame(frame: str) -> bool:
    return is_users(frame.rpartition(":")[0])


def source_lines(incident: Incident) -> list[tuple[int, str, bool]]:
    """Each with its number, and whether it is the guilty one."""
    culprit = incident.culprit
    if culprit is None or culprit.line is None:
        return []
    if culprit.excerpt:
        numbered = enumerate(culprit.excerpt.lines, culprit.excerpt.first_line)
        return [(number, text, number == culprit.line) for number, text in numbered]
    return [(culprit.line, culprit.source, True)] if culprit.source else []
