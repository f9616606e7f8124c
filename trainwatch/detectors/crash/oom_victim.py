"""Finds the process that the kernel's OOM killer ended, and writes its incident where the job never mentions it."""

from trainwatch.detectors.context import advice_on_workers, culprit_of, new_incident
from trainwatch.detectors.crash.headline import ran_out
from trainwatch.ecosystem.signatures import ADVICE
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.model import words
from trainwatch.model.incident import Incident

# The processes and the count of kills are read at different moments, so one event can show a few samples apart.
DIED_WITHIN_SAMPLES = 3
# The victim may have grown since it was last measured. One far smaller than a survivor probably ended by itself.
LEAST_SHARE_OF_LARGEST = 0.5


def find_oom_victim(history: History) -> Process | None:
    """Returns the process that the latest OOM kill probably ended.

    The kernel's count of kills names no process. The kernel prefers the largest one, so the victim is taken to be a
    large process that disappeared at that time.
    """
    killed_at = history.oom_killed_at
    if killed_at is None:
        return None
    within_s = DIED_WITHIN_SAMPLES * history.settings.sample_interval_s
    latest_first = reversed(history.processes.dead)
    died_then = [process for process in latest_first if abs((process.died_at or 0.0) - killed_at) <= within_s]
    if not died_then:
        return None
    largest = max(died_then, key=lambda process: process.last_rss_bytes)
    survivor_bytes = max((process.usage.rss_bytes for process in history.processes.live.values()), default=0)
    return largest if largest.last_rss_bytes >= LEAST_SHARE_OF_LARGEST * survivor_bytes else None


def write_incident(history: History, victim: Process) -> Incident:
    # The machine's count also rises when another program is killed, while the cgroup's does not.
    is_in_cgroup = history.resources[-1].oom_kills_are_ours
    headline = f"{words.sentence(history.processes.name(victim))} {ran_out('oom_kill', is_sure=is_in_cgroup)}"
    incident = new_incident(history, "crash", "oom_kill", headline, victim.died_at)
    made_progress_since = history.progress.last_at > (victim.died_at or 0.0)
    if made_progress_since or not is_in_cgroup:
        incident.confidence = "medium"
    incident.culprit = culprit_of(history, victim)
    if victim.was_trainer and not victim.loader_worker:
        incident.culprit.role = "main" if incident.culprit.rank is None else "rank"
    scope = "in the job's cgroup" if is_in_cgroup else "on this machine"
    incident.evidence = [
        f"The process used {words.size(victim.last_rss_bytes)}, and disappeared when the kernel counted an "
        f"out-of-memory kill {scope}.",
        "trainwatch found no error about this in the output, so the job may not have noticed.",
    ]
    incident.advice = [ADVICE["oom_kill"], *advice_on_workers(history)]
    return incident
