"""What every incident carries, so that whoever gets it need not ask."""

from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.model import words
from trainwatch.model.incident import Culprit, Incident, JobFacts, Timeline
from trainwatch.model.kinds import Cause, Kind


def new_incident(history: History, kind: Kind, cause: Cause, headline: str, began_at: float | None = None) -> Incident:
    return with_context(history, Incident(kind=kind, cause=cause, confidence="high", headline=headline), began_at)


def with_context(history: History, incident: Incident, began_at: float | None) -> Incident:
    incident.began_at = history.date(history.now if began_at is None else began_at)
    incident.opened_at = history.date(history.now)
    incident.unseen += [f"the {sensor} sensor: {failure}" for sensor, failure in history.failing_sensors.items()]
    incident.unseen += history.gpus.unseen
    incident.output, incident.job = last_output(history), job_facts(history)
    return incident


def culprit_of(history: History, process: Process) -> Culprit:
    return Culprit(history.started.host, process.pid, history.processes.role(process), history.processes.rank(process))


def name_gpu(history: History, incident: Incident, uuid: str) -> None:
    gpu, latest = history.gpus.all[uuid], history.gpus.latest
    incident.culprit = incident.culprit or Culprit(history.started.host)
    incident.culprit.gpu, incident.culprit.gpu_uuid = gpu.last.title, uuid
    if gpu.is_ours and not gpu.is_proven:
        incident.unseen.append("proof that this card is the job's: NVML lists none of its pids, as in a container")
        if incident.confidence == "high" and not (latest and latest.job_has_cuda):
            incident.confidence = "medium"


def has_loader_workers(history: History) -> bool:
    return any(each.loader_worker for each in [*history.processes.live.values(), *history.processes.dead])


def advice_on_workers(history: History) -> list[str]:
    """For a job that is short of memory. Most jobs that are have no workers to do without."""
    return ["Fewer DataLoader workers would need less."] if has_loader_workers(history) else []


def job_facts(history: History) -> JobFacts:
    started, context = history.started, history.context
    facts = JobFacts(started.command, started.cwd, started.host, started.pid or None, started.mode, started.version)
    facts.system, facts.job_id, facts.watcher = started.system, started.job_id, started.name
    facts.ranks, facts.has_ranks_elsewhere = history.peers.world or None, history.peers.has_ranks_elsewhere
    facts.ranks_here = words.spans(history.peers.pids)
    facts.user, facts.home = started.user, started.home
    if context:
        facts.python, facts.packages = context.python, context.packages
        facts.driver, facts.git_commit = context.driver, context.git_commit
    facts.driver = facts.driver or (history.gpus.latest and history.gpus.latest.driver) or None
    return facts


def timeline_of(history: History) -> Timeline | None:
    started_at = history.date(0.0)
    return Timeline(started_at, history.timeline.moments()) if started_at and history.timeline.recent else None


def last_output(history: History) -> list[str]:
    return [line for _, line in history.output.last_lines]


def position(step: float | None, epoch: float | None) -> str:
    parts = [f"{name} {value:.10g}" for name, value in [("step", step), ("epoch", epoch)] if value is not None]
    return ", ".join(parts)
