"""Merges the folders of nodes that shared no file system, as their watchers would have merged them."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from trainwatch.cluster.dedupe import explains_better, have_same_root_cause, is_consequence_of
from trainwatch.cluster.merge import merge
from trainwatch.cluster.waiting import diagnose_waiting_ranks, rank_places, who_is_where
from trainwatch.model import words
from trainwatch.model.incident import Incident, JobFacts
from trainwatch.model.peers import Digest, Overview
from trainwatch.model.words import sentence
from trainwatch.store.peers import jobs_in


def merged(incidents: dict[Path, list[Incident]]) -> list[Incident] | None:
    """Merges the incidents of several run folders. Returns None unless the folders are the nodes of one job."""
    digests = _parts_of_one_job(list(incidents))
    if digests is None:
        return None
    # Each digest still shows where its ranks were before the job ended.
    overview = merge({name: replace(digest, has_ended=False) for name, digest in digests.items()})
    candidates = [incident for of_folder in incidents.values() for incident in of_folder]
    if overview.mismatch:
        candidates.insert(0, _mismatch(overview, min(digest.quiet_s for digest in digests.values()), candidates))
    kept = _without_duplicates(candidates)
    for incident in kept:
        if incident.kind == "stall" and incident.status == "open" and incident.cause != "rank_mismatch":
            _add_the_other_ranks(incident, overview)
    return kept


def _without_duplicates(incidents: Sequence[Incident]) -> list[Incident]:
    """Keeps the best account of each fault. Firsthand incidents are considered first."""
    kept: list[Incident] = []
    for incident in sorted(incidents, key=lambda incident: incident.is_secondhand):
        same = next((earlier for earlier in kept if _is_duplicate(incident, earlier)), None)
        if same is None:
            kept.append(incident)
        elif same.kind == incident.kind and explains_better(incident, same):
            kept[kept.index(same)] = incident
    return kept


def _parts_of_one_job(folders: Sequence[Path]) -> dict[str, Digest] | None:
    """Returns the last digest of each watcher, or None if the folders do not belong to one job."""
    digests: dict[str, Digest] = {}
    for folder in folders:
        try:
            files = jobs_in(folder)[-1]
            cluster_summary, own = files.cluster_summary(), files.digests()
        except (OSError, IndexError):
            return None
        if cluster_summary:
            digests |= {name: digest for name, digest in own.items() if digest.attempt == cluster_summary.attempt}
    ranks = [rank for digest in digests.values() for rank in digest.pids]
    has_one_world_size = len({digest.world for digest in digests.values()}) == 1
    has_distinct_ranks = bool(ranks) and len(ranks) == len(set(ranks))
    return digests if len(folders) > 1 and has_one_world_size and has_distinct_ranks else None


def _is_duplicate(incident: Incident, kept: Incident) -> bool:
    """Decides whether two nodes report the same fault."""
    watcher = incident.job.watcher if incident.job else ""
    is_same_watcher = bool(watcher) and kept.job is not None and kept.job.watcher == watcher
    if incident.status != kept.status or is_same_watcher:
        return False
    if is_consequence_of(incident, kept):
        return True
    # The nodes' clocks cannot show that two resolved incidents overlapped, so their causes must agree.
    return have_same_root_cause(incident, kept) and (kept.status == "open" or incident.cause == kept.cause)


def _mismatch(overview: Overview, quiet_s: float, others: Sequence[Incident]) -> Incident:
    """Builds the incident for ranks that wait in different collectives, which no single node could see."""
    rank_diagnosis = diagnose_waiting_ranks(overview, None)
    headline = sentence(f"{rank_diagnosis.subject} {rank_diagnosis.what.replace('{for}', words.duration(quiet_s))}")
    incident = Incident(
        kind="stall", cause=rank_diagnosis.cause, confidence=rank_diagnosis.confidence, headline=headline
    )
    incident.culprit = rank_diagnosis.culprit
    incident.advice = [rank_diagnosis.advice]
    incident.evidence = [*rank_diagnosis.why, who_is_where(overview)]
    incident.ranks = rank_places(overview)
    job = next((other.job for other in others if other.job), JobFacts(has_ranks_elsewhere=True))
    incident.job = replace(job, watcher="")
    return incident


def _add_the_other_ranks(incident: Incident, overview: Overview) -> None:
    if overview.rank_groups and not overview.unseen and not incident.is_secondhand:
        incident.ranks = rank_places(overview)
        incident.evidence.append(f"With all folders together: {who_is_where(overview)}")
