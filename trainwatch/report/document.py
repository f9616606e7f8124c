"""Holds what a report shows in any format: chains of incidents, and a summary of each watcher's run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import msgspec

from trainwatch.model.incident import Incident
from trainwatch.model.kinds import ADVICE_KINDS
from trainwatch.model.phases import RUN_PHASES
from trainwatch.model.snapshot import Snapshot

T = TypeVar("T")

# A struct is cut as a dict, and must keep all its fields. The largest, `Snapshot`, has fewer than this.
MIN_DICT_ENTRIES = 80
# The charts thin out the timeline's moments themselves.
_NEVER_CUT = ("moments", "packages")


@dataclass
class IncidentChain:
    """Holds an incident and the later incidents that it caused."""

    incidents: list[Incident]

    @property
    def first(self) -> Incident:
        return self.incidents[0]

    @property
    def is_open(self) -> bool:
        return any(incident.status == "open" for incident in self.incidents)

    def without_repeats(self) -> list[Incident]:
        """Returns the incidents without the lines that an earlier one has. Only the last keeps the job's output."""
        seen: set[str] = set()
        shortened: list[Incident] = []
        for incident in self.incidents:
            restated = incident.marks.from_cause if shortened else []
            shortened.append(
                msgspec.structs.replace(
                    incident,
                    evidence=[line for line in incident.evidence if line not in restated],
                    advice=[line for line in incident.advice if line not in seen],
                    unseen=[line for line in incident.unseen if line not in seen],
                    outcome=[line for line in incident.outcome if line not in seen],
                    output=incident.output if incident is self.incidents[-1] else [],
                )
            )
            seen |= {incident.headline, *incident.advice, *incident.unseen, *incident.outcome}
        return shortened


@dataclass
class Document:
    """Holds the report on one run. `latest` has the summaries of its latest start, one for each node."""

    chains: list[IncidentChain]
    summaries: list[Snapshot] = field(default_factory=list)
    latest: list[Snapshot] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    label: str = ""  # This tells the run from the others in the same report.
    has_unreadable: bool = False

    @property
    def incidents(self) -> list[Incident]:
        return [incident for chain in self.chains for incident in chain.incidents]


class Limits(NamedTuple):
    """Says how many runs and chains a report may have, how many items any list, and how many characters any text."""

    chains: int
    items: int
    chars: int


def position(snapshot: Snapshot) -> str:
    """Returns the last training values, such as "step 120, epoch 2, loss 0.31"."""
    values = {"step": snapshot.step, "epoch": snapshot.epoch, "loss": snapshot.loss}
    return ", ".join(
        f"{name} {value}" if isinstance(value, str) else f"{name} {value:.10g}"
        for name, value in values.items()
        if value is not None
    )


def chains_in(incidents: Mapping[tuple[object, str], Incident]) -> list[IncidentChain]:
    """Groups incidents by `caused_by`, and returns the chains with the most urgent first.

    A key is the incident's folder and its name, such as "001-stall". They must be in the order in which they opened.
    """
    chain_of: dict[tuple[object, str], IncidentChain] = {}
    chains = []
    for (folder, name), incident in incidents.items():
        chain = chain_of.get((folder, incident.caused_by or ""))
        if chain is None:
            chain = IncidentChain([])
            chains.append(chain)
        chain.incidents.append(incident)
        chain_of[folder, name] = chain
    return sorted(chains, key=_urgency, reverse=True)


def _urgency(chain: IncidentChain) -> tuple[bool, bool, bool]:
    """Advice stays open for ever, and yet comes after every fault."""
    halts_the_job = chain.incidents[-1].kind in ("crash", "stall")
    return chain.first.kind not in ADVICE_KINDS, chain.is_open, halts_the_job


def within(documents: Sequence[Document], limits: Limits) -> list[Document]:
    """Returns a copy of the documents that is cut to the limits, with a note on what is left out."""
    kept = [_within(document, limits) for document in documents[: limits.chains]]
    if left_out := len(documents) - len(kept):
        kept[-1].notes.append(f"{left_out} more runs are left out. Use --format json to get all of them.")
    return kept


def _within(document: Document, limits: Limits) -> Document:
    chains = []
    for chain in document.chains[: limits.chains]:
        kept = [chain.first, *chain.incidents[1:][-limits.chains :]]
        chains.append(IncidentChain([_cut_struct(incident, limits) for incident in kept]))
    summaries = [_cut_struct(summary, limits) for summary in document.summaries[-limits.chains :]]
    notes = _cut(document.notes, limits)
    for total, noun in [(len(document.chains), "incidents"), (len(document.summaries), "run summaries")]:
        if total > limits.chains:
            notes.append(f"{total - limits.chains} more {noun} are left out. Use --format json to get all of them.")
    # The headline counts all the nodes, and needs little of each.
    latest = [_cut_struct(msgspec.structs.replace(node, timeline=None), limits) for node in document.latest]
    return replace(document, chains=chains, summaries=summaries, latest=latest, notes=notes)


def _cut_struct(struct: T, limits: Limits) -> T:
    return msgspec.convert(_cut(msgspec.to_builtins(struct), limits), type(struct))


def _cut(value: Any, limits: Limits, key: str = "") -> Any:
    if isinstance(value, str):
        return value if len(value) <= limits.chars else f"{value[: limits.chars]} [cut]"
    if isinstance(value, dict):
        entries = list(value.items())[: max(limits.items, MIN_DICT_ENTRIES)]
        return {name[: limits.chars]: _cut(child, limits, name) for name, child in entries}
    if isinstance(value, list) and key not in _NEVER_CUT:
        # The phases must still add up, and the end of the job's output is the part that explains an incident.
        items = max(limits.items, len(RUN_PHASES)) if key == "phases" else limits.items
        kept = value[-items:] if key == "output" else value[:items]
        return [_cut(child, limits) for child in kept]
    return value
