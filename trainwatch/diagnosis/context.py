"""What every incident carries, so that whoever gets it need not ask."""

from trainwatch.history.history import History
from trainwatch.model.incident import JobFacts


def job_facts(history: History) -> JobFacts:
    started, context = history.started, history.context
    facts = JobFacts(started.command, started.cwd, started.host, started.pid or None, started.mode, started.version)
    facts.system = started.system
    if context:
        facts.python, facts.packages = context.python, context.packages
        facts.driver, facts.git_commit = context.driver, context.git_commit
    return facts


def last_output(history: History) -> list[str]:
    return [line for _, line in history.output.last_lines]


def position(step: float | None, epoch: float | None) -> str:
    parts = [f"{name} {value:.10g}" for name, value in [("step", step), ("epoch", epoch)] if value is not None]
    return ", ".join(parts)
