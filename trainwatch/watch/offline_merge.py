"""Merges the folders of nodes that shared no file system, as their watchers would have merged them."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from trainwatch.cluster.dedupe import have_one_root, only_echoes, tells_better
from trainwatch.cluster.merge import merge
from trainwatch.cluster.waiting import diagnose_waiting_ranks, rank_places, who_is_where
from trainwatch.model import words
from trainwatch.model.incident import Incident, JobFacts
from trainwatch.model.peers import Digest, Overview
from trainwatch.model.words import sentence
from trainwatch.store.peers import jobs_in


def merged(incidents: dict[Path, list[Incident]]) -> list[Incident] | None:
    """By folder. None unless they are the parts of one job."""
    digests = _parts_of_one_job(list(incidents))
    if digests is None:
        return None
    # Each digest keeps where its ranks stood before the job was ended.
    overview = merge({name: replace(each, has_ended=False) for name, each in digests.items()})
    found = [each for folder in incidents.values() for each in folder]
    if overview.mismatch:
        found.insert(0, _mismatch(overview, min(each.quiet_s for each in digests.values()), found))
    kept: list[Incident] = []
    for incident in sorted(found, key=lambda each: each.is_secondhand):
        same = next((each for each in kept if _tells_the_same(incident, each)), None)
        if same is None:
            kept.append(incident)
        elif same.kind == incident.kind and tells_better(incident, same):
            kept[kept.index(same)] = incident
    for incident in kept:
        if incident.kind == "stall" and incident.status == "open" and incident.cause != "rank_mismatch":
            _add_the_other_ranks(incident, overview)
    return kept


def _parts_of_one_job(folders: Sequence[Path]) -> dict[str, Digest] | None:
    digests: dict[str, Digest] = {}
    for folder in folders:
        try:
            files = jobs_in(folder)[-1]
            cluster_summary, own = files.cluster_summary(), files.digests()
        except (OSError, IndexError):
            return None
        digests |= {
            name: each for name, each in own.items() if cluster_summary and each.attempt == cluster_summary.attempt
        }
    ranks = [rank for each in digests.values() for rank in each.pids]
    is_one = len({each.world for each in digests.values()}) == 1 and 0 < len(ranks) == len(set(ranks))
    return digests if is_one and len(folders) > 1 else None


def _tells_the_same(incident: Incident, kept: Incident) -> bool:
    """Clocks cannot say whether two resolved ones were at the same time, so they must agree in their cause."""
    if incident.status != kept.status or (incident.job and kept.job and incident.job.watcher == kept.job.watcher != ""):
        return False
    if only_echoes(incident, kept):
        return True
    return have_one_root(incident, kept) and (kept.status == "open" or incident.cause == kept.cause)


def _mismatch(overview: Overview, quiet_s: float, found: Sequence[Incident]) -> Incident:
    rank_diagnosis = diagnose_waiting_ranks(overview, None)
    headline = sentence(f"{rank_diagnosis.subject} {rank_diagnosis.what.replace('{for}', words.duration(quiet_s))}")
    incident = Incident(
        kind="stall", cause=rank_diagnosis.cause, confidence=rank_diagnosis.confidence, headline=headline
    )
    incident.culprit, incident.advice = rank_diagnosis.culprit, [rank_diagnosis.advice]
    incident.evidence, incident.ranks = [*rank_diagnosis.why, who_is_where(overview)], rank_places(overview)
    job = next((each.job for each in found if each.job), JobFacts(has_ranks_elsewhere=True))
    incident.job = replace(job, watcher="")
    return incident


def _add_the_other_ranks(incident: Incident, overview: Overview) -> None:
    if overview.rank_groups and not overview.unseen and not incident.is_secondhand:
        incident.ranks = rank_places(overview)
        incident.evidence.append(f"With all folders together: {who_is_where(overview)}")
