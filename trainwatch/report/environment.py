"""Says what a job was run with, for the last section of a report."""

import shlex
from collections.abc import Sequence

from trainwatch.ecosystem.packages import is_well_known, well_known_first
from trainwatch.model import words
from trainwatch.model.incident import JobFacts
from trainwatch.report.document import Document
from trainwatch.report.sections import known

PACKAGES_UNFOLDED = 12  # This many take about three lines.


def facts(document: Document, folds_packages: bool = False) -> dict[str, str]:
    """Returns the job's command and versions. With `folds_packages`, those of `folded_packages` are left out."""
    job = _described_job(document)
    if job is None:
        return {}
    packages = well_known_first(job.packages)
    listed = _versions(packages[: _packages_shown(job)] if folds_packages else packages)
    if listed and job.packages_seen == "mapped":
        listed += " (only those with compiled code can be seen without the probe)"
    return known(
        {
            "Command": shlex.join(job.command),
            "Job": job.job_id,
            "Ranks": job.ranks,
            "Folder": job.cwd,
            "Commit": job.git_commit,
            "System": job.system,
            "Python": job.python,
            "Installed" if job.packages_seen == "installed" else "Packages": listed,
            "Driver": job.driver,
            "trainwatch": job.trainwatch,
        }
    )


def folded_packages(document: Document) -> tuple[str, str]:
    """Returns a title and the rest of the packages. A framework loads dozens, which few readers look for."""
    job = _described_job(document)
    rest = well_known_first(job.packages)[_packages_shown(job) :] if job else []
    return words.count(len(rest), "more package"), _versions(rest)


def _described_job(document: Document) -> JobFacts | None:
    jobs = [summary.job for summary in reversed(document.summaries)]
    jobs += filter(None, (chain.incidents[-1].job for chain in document.chains))
    return jobs[0] if jobs else None


def _packages_shown(job: JobFacts) -> int:
    well_known = sum(map(is_well_known, job.packages))
    return well_known if well_known and len(job.packages) > PACKAGES_UNFOLDED else len(job.packages)


def _versions(packages: Sequence[tuple[str, str]]) -> str:
    return ", ".join(f"{name} {version}" for name, version in packages)
