"""Writes the incident for a process that was killed for memory while the job lives on, and may never say so."""

from trainwatch.detectors.context import advice_on_workers, culprit_of, new_incident
from trainwatch.ecosystem.signatures import ADVICE
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.model import words
from trainwatch.model.incident import Incident
from trainwatch.model.words import sentence


def write_incident(history: History, victim: Process) -> Incident:
    is_ours = history.resources[-1].oom_kills_are_ours
    # The machine's count also rises when another program is killed.
    doubt = "" if is_ours else "probably "
    headline = f"{sentence(history.processes.name(victim))} {doubt}was killed for lack of memory"
    incident = new_incident(history, "crash", "oom_kill", headline, victim.died_at)
    incident.confidence = "high" if is_ours and history.progress.last_at <= (victim.died_at or 0.0) else "medium"
    incident.culprit = culprit_of(history, victim)
    if victim.was_trainer and not victim.loader_worker:
        incident.culprit.role = "main" if incident.culprit.rank is None else "rank"
    held = words.size(victim.last_rss_bytes)
    incident.evidence = [
        f"It vanished, holding {held}, as the kernel counted an out-of-memory kill "
        + ("in the job's cgroup." if is_ours else "on this machine."),
        "No error about it was recognised in the output, so the job may not have noticed.",
    ]
    incident.advice = [ADVICE["oom_kill"], *advice_on_workers(history)]
    return incident
