"""Finds what a command's argument stands for: a run's folder, a pid, a project's folder or a script's name.

They are tried in that order, since a run's folder may be named after a scheduler's job, with a number. A job that
is running goes before one that has ended.
"""

import os
import shlex
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from trainwatch.model import words
from trainwatch.model.errors import TrainwatchError
from trainwatch.parse.scripts import SCRIPT_SUFFIXES
from trainwatch.report.jobs import arguments_of
from trainwatch.sensors import procfs
from trainwatch.sensors.blocking_reads import read_each_apart
from trainwatch.store.folder import RUNS, is_run, latest_run_in
from trainwatch.store.known_runs import KnownRun, known_runs
from trainwatch.watch.jobs.job import Job
from trainwatch.watch.jobs.survey import Survey
from trainwatch.watch.jobs.unwatched import jobs_running
from trainwatch.watch.jobs.watched import run_as_seen_from_here

FOLDER_WITHIN_S = 3.0  # A folder that does not answer for this long is taken to hang.
SEE_PS = "trainwatch ps lists the jobs that are running"

# It takes a job's folder, its scripts and its run's folder.
_Fits = Callable[[str, Sequence[str], Path | None], bool]


class Found(NamedTuple):
    """A run's folder, a job that runs on this machine, or both."""

    run: Path | None
    job: Job | None = None
    note: str = ""  # This tells the user which run was chosen, where they may expect another.

    @property
    def watcher(self) -> str | None:
        """Returns the name of the job's watcher, which tells it from another job that has the same --out."""
        snapshot = self.job.watchers[0].notice.snapshot if self.job and self.job.watchers else None
        return snapshot.job.watcher if snapshot else None


class Choice(NamedTuple):
    """One of several jobs that fit, and the argument that names it alone."""

    argument: str
    script: str
    folder: str
    state: str


class NothingFits(TrainwatchError):
    """No job goes by that name, or none does yet."""


class SeveralFit(TrainwatchError):
    def __init__(self, word: str | None, choices: list[Choice]) -> None:
        super().__init__(f"{len(choices)} jobs fit {word}" if word else f"there are {len(choices)} jobs", "Choose one:")
        self.choices = choices


class Lookup:
    """Answers from one survey of the machine, which is taken only if an argument needs it."""

    def __init__(self, starts_within_s: float = 0.0) -> None:
        """It waits up to `starts_within_s` for a `run` or an `attach` that has only just been started."""
        self._starts_within_s = starts_within_s

    @cached_property
    def survey(self) -> Survey:
        return Survey.once_started(self._starts_within_s)

    def run_or_job(self, word: str | None, needs_run: bool = False) -> Found:
        """Returns the one run, or the one job that has none. `needs_run` prefers any run to an unwatched job."""
        if run := self.named_run(word):
            return Found(run)
        jobs = self.running(word, lambda job: job.is_watched or not needs_run)
        # Ranks that each have a watcher share one run.
        if len({job.run or job.pid for job in jobs}) == 1:
            return _found(jobs[0])
        if jobs:
            raise SeveralFit(word, [self._choice(job) for job in jobs])
        unwatched = self.running(word)
        if found := self._earlier_run(word):
            also = (
                f". The {unwatched[0].name} that runs now (pid {unwatched[0].pid}) is not watched" if unwatched else ""
            )
            return found._replace(note=(found.note or f"this is {found.run}") + also) if also else found
        if unwatched:
            return Found(None, unwatched[0])
        raise self.nothing_fits(word)

    def one_of(self, word: str | None, jobs: list[Job]) -> Job:
        if len(jobs) > 1:
            raise SeveralFit(word, [self._choice(job) for job in jobs])
        return jobs[0]

    def named_run(self, word: str | None) -> Path | None:
        """Returns the run whose folder or name the word is. With no word, that is the latest run in this folder."""
        if word is None:
            _ = self.survey  # A job that is just starting has yet to move the link `latest`.
            return latest_run_in(Path())
        path = Path(word)
        is_private = os.path.isdir(path) and not os.access(path, os.X_OK)  # Whoever reads it can say what is wrong.
        if is_run(path) or is_private or (path.name == "incidents" and os.path.isdir(path)):
            return path
        return RUNS / path if not os.path.exists(path) and is_run(RUNS / path) else None

    def running(self, word: str | None, is_wanted: Callable[[Job], bool] = lambda _: True) -> list[Job]:
        """Returns the jobs on this machine that fit best, among those that are wanted."""
        survey = self.survey
        if word and word.isdecimal():
            job = survey.job_of(int(word))
            if jobs := [job] if job else survey.jobs_below(int(word)):
                return list(filter(is_wanted, jobs))
        for fits in _tests_for(word):
            if jobs := [job for job in survey.jobs if is_wanted(job) and fits(job.cwd, job.scripts, job.run)]:
                return jobs
        if not (word and word.endswith(".py")):
            return []
        others = [job for job in jobs_running(os.path.basename(word), survey.table) if not survey.job_of(job.pid)]
        return [job for job in others if is_wanted(job) and _runs_script(word)(job.cwd, job.scripts, None)]

    def runs_of(self, project: Path | None) -> list[Path]:
        """Returns the runs that were started in that folder or anywhere, whatever their --out, oldest first."""
        folder = project and os.path.realpath(project)
        runs = [known.folder for known in self._known if folder in (None, known.cwd)]
        runs += [job.run for job in self.survey.watched if job.run and folder in (None, job.cwd)]
        return list(dict.fromkeys(runs))

    def nothing_fits(self, word: str | None) -> TrainwatchError:
        if word is None:
            hint = "Name a run's folder or a pid, or start a job with trainwatch run -- COMMAND"
            return NothingFits(f"there is no run in ./{RUNS}, and no job of yours is running", hint)
        if word.isdecimal() and procfs.stat_of(word):
            return NothingFits(f"process {word} is no training job of yours", f"To watch it: trainwatch attach {word}")
        if word.isdecimal():
            return NothingFits(f"there is no process {word}, and no run of that name", SEE_PS)
        if os.path.isdir(word):
            return NothingFits(f"{word} is not a run's folder, and no job was found in it", SEE_PS)
        return NothingFits(f"{word} is not a run's folder, and no job of that name was found", SEE_PS)

    @cached_property
    def _known(self) -> list[KnownRun]:
        return read_each_apart([None], lambda _: known_runs(), FOLDER_WITHIN_S).get(None, [])

    def _earlier_run(self, word: str | None) -> Found | None:
        """Returns the latest run of the one job that fits. It has ended, or runs on another machine."""
        if word and os.path.isdir(word) and (run := latest_run_in(Path(word))):
            return Found(run)
        fitting = [[known for known in self._known if _had_pid(known, int(word))]] if word and word.isdecimal() else []
        for fits in _tests_for(word):
            fitting.append([known for known in self._known if fits(known.cwd, known.scripts, known.folder)])
        for runs in fitting:
            exists = read_each_apart([known.folder for known in runs], is_run, FOLDER_WITHIN_S)
            latest = {(known.cwd, *known.scripts[:1]): known for known in runs if exists.get(known.folder)}
            here = [known for known in latest.values() if known.cwd == procfs.link("self/cwd")]
            newest_first = sorted(here or latest.values(), key=lambda known: -known.unix_time)
            # Of one folder's runs the latest is meant, as it is in trainwatch-runs/.
            if len({known.cwd for known in newest_first}) == 1:
                known = newest_first[0]
                return Found(known.folder, note=f"the latest run of {_script_of(known)} is {known.folder}")
            if newest_first:
                raise SeveralFit(word, [_choice_of_run(known) for known in newest_first])
        return None

    def _choice(self, job: Job) -> Choice:
        age = words.duration(self.survey.table.age_s(job.pid))
        state = f"running for {age}" + ("" if job.is_watched else ", not watched")
        return Choice(str(job.pid), f"{job.name} {arguments_of(job.command)}".rstrip(), job.cwd, state)


def _found(job: Job) -> Found:
    if not job.is_watched:
        return Found(None, job)
    name = f"{job.name} (pid {job.pid})"
    if job.has_mute_watcher:
        raise NothingFits(f"the watcher of {name} has not said where its run is", "Name the run's folder")
    if job.run is None:
        raise TrainwatchError(f"{name} has no run folder, since that could not be written", "trainwatch ps shows it")

    def reach(_: None) -> Path | None:
        run = run_as_seen_from_here(job)
        return run if run and is_run(run) else None

    if (run := read_each_apart([None], reach, FOLDER_WITHIN_S).get(None)) is None:
        raise TrainwatchError(f"{job.run}, the run of {name}, hangs or is gone", "trainwatch ps still shows the job")
    return Found(run, job)


def _tests_for(word: str | None) -> list[_Fits]:
    """Returns the ways in which a job may fit the word, the closest first."""
    if word is None:
        here = procfs.link("self/cwd")
        return [lambda cwd, _scripts, _run: cwd == here, lambda _cwd, _scripts, _run: True]
    tests: list[_Fits] = []
    if os.path.isdir(word):
        folder = Path(os.path.realpath(word))
        tests.append(lambda cwd, _scripts, _run: Path(cwd) == folder)
        tests.append(lambda cwd, _scripts, run: folder in [*Path(cwd).parents, *(run.parents if run else ())])
    return [*tests, _runs_script(word), lambda cwd, _scripts, _run: Path(cwd).name == word.rstrip("/")]


def _runs_script(word: str) -> _Fits:
    """A script goes by its name, with or without its suffix, by the end of its path, or by its path from here."""
    here = procfs.link("self/cwd")
    path, end = os.path.normpath(os.path.join(here, word)), f"/{word}"
    ends = (end, *(end + suffix for suffix in SCRIPT_SUFFIXES))

    def fits(cwd: str, scripts: Sequence[str], _run: Path | None) -> bool:
        paths = [os.path.normpath(os.path.join(cwd, script)) for script in scripts]
        return any(each == path or each.endswith(ends) for each in paths)

    return fits


def _had_pid(known: KnownRun, pid: int) -> bool:
    if pid not in known.pids or known.system != procfs.this_system():
        return False
    is_later_process = procfs.latest_start_time(pid) - 2 * procfs.START_TIME_ERROR_S > known.unix_time
    return not (procfs.stat_of(pid) and is_later_process)


def _script_of(known: KnownRun) -> str:
    return os.path.basename(known.scripts[0]) if known.scripts else "the job"


def _choice_of_run(known: KnownRun) -> Choice:
    age = words.duration(max(1.0, time.time() - known.unix_time))
    return Choice(shlex.quote(str(known.folder)), _script_of(known), known.cwd, f"started {age} ago")
