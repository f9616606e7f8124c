"""Fills in what every incident carries, so that whoever receives it does not have to ask."""

from trainwatch.history.figures import training_figures
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.model import words
from trainwatch.model.incident import Culprit, Incident, JobFacts, Timeline
from trainwatch.model.kinds import Cause, Kind


def new_incident(history: History, kind: Kind, cause: Cause, headline: str, began_at: float | None = None) -> Incident:
    """Returns an incident with high confidence and with its context. It began now, unless `began_at` is given."""
    return with_context(history, Incident(kind=kind, cause=cause, confidence="high", headline=headline), began_at)


def with_context(history: History, incident: Incident, began_at: float | None) -> Incident:
    """Adds the times, the failing sensors, the last output and the facts about the job, and returns the incident."""
    incident.began_at = history.date(history.now if began_at is None else began_at)
    incident.opened_at = history.date(history.now)
    incident.unseen += [f"the {sensor} sensor: {failure}" for sensor, failure in history.failing_sensors.items()]
    incident.unseen += history.gpus.unseen
    incident.output = last_output(history)
    incident.job = job_facts(history)
    return incident


def culprit_of(history: History, process: Process) -> Culprit:
    return Culprit(history.started.host, process.pid, history.processes.role(process), history.processes.rank(process))


def name_gpu(history: History, incident: Incident, uuid: str) -> None:
    """Adds a GPU to the incident's culprit, and says so if it is only assumed that the job uses this GPU."""
    gpu = history.gpus.all[uuid]
    incident.culprit = incident.culprit or Culprit(history.started.host)
    incident.culprit.gpu = gpu.last.title
    incident.culprit.gpu_uuid = uuid
    if not gpu.is_ours or gpu.is_proven:
        return
    incident.unseen.append("proof that the job uses this GPU: NVML lists none of the job's pids, as in a container")
    job_has_cuda = history.gpus.latest and history.gpus.latest.job_has_cuda
    if incident.confidence == "high" and not job_has_cuda:
        incident.confidence = "medium"


def has_loader_workers(history: History) -> bool:
    """Decides whether the job has DataLoader workers, or recently had some."""
    return any(process.loader_worker for process in [*history.processes.live.values(), *history.processes.dead])


def advice_on_workers(history: History) -> list[str]:
    """Returns further advice for a job that is short of memory, if it has DataLoader workers."""
    return ["Fewer DataLoader workers would use less memory."] if has_loader_workers(history) else []


def job_facts(history: History) -> JobFacts:
    """Returns what the job is, where it runs, and which software it uses."""
    started, peers = history.started, history.peers
    facts = JobFacts(
        command=started.command,
        cwd=started.cwd,
        host=started.host,
        pid=started.pid or None,
        mode=started.mode,
        trainwatch=started.version,
        system=started.system,
        job_id=started.job_id,
        ranks=peers.world or None,
        ranks_here=words.spans(peers.pids),
        has_ranks_elsewhere=peers.has_ranks_elsewhere,
        watcher=started.name,
        user=started.user,
        home=started.home,
    )
    if context := history.context:
        facts.python = context.python
        facts.packages = context.packages
        facts.driver = context.driver
        facts.git_commit = context.git_commit
    if loaded := history.loaded_packages:
        facts.packages, facts.packages_seen = loaded.versions, "imported" if loaded.has_imports else "mapped"
    facts.driver = facts.driver or (history.gpus.latest and history.gpus.latest.driver) or None
    return facts


def timeline_of(history: History) -> Timeline | None:
    """Returns the figures for an incident's charts. A scanned log has no clock, and therefore no timeline."""
    started_at = history.date(0.0)
    if not (started_at and history.timeline.recent):
        return None
    return Timeline(started_at, history.timeline.moments(training_figures(history)))


def last_output(history: History) -> list[str]:
    return [line for _, line in history.output.last_lines]


def position(step: float | None, epoch: float | None) -> str:
    """Returns a position such as "step 41, epoch 1". It is empty if neither is known."""
    parts = [f"{name} {value:.10g}" for name, value in [("step", step), ("epoch", epoch)] if value is not None]
    return ", ".join(parts)
