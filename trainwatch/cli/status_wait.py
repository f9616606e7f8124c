"""Carries out `trainwatch status --wait`."""

import os
import shlex
import time

from trainwatch.cli.job_argument import listing_choices, run_in
from trainwatch.cli.options import say
from trainwatch.cli.refreshing import print_json, print_text
from trainwatch.model.outputs import Waited, WaitEvent
from trainwatch.report.plain import as_lines
from trainwatch.sensors.blocking_reads import read_each_apart
from trainwatch.store.incidents import incidents_of
from trainwatch.watch import status_client
from trainwatch.watch.jobs.lookup import FOLDER_WITHIN_S, Found, Lookup, NothingFits
from trainwatch.watch.jobs.watched import STARTS_WITHIN_S
from trainwatch.watch.waiting import Wait

# Python exits with 1 on a bug, and trainwatch with 2 on an error. Those from 124 on are the shell's and `timeout`'s.
EXIT_STATUSES: dict[WaitEvent, int] = {"finished": 0, "incident": 3, "failed": 4, "unknown": 5, "timeout": 6}
# A script that was put behind & may take this long to reach its `trainwatch run`. A wrong name costs the same wait.
APPEARS_WITHIN_S = 10.0
LOOK_EVERY_S = 0.25


def wait_for(name: str | None, after: int | None, timeout_s: float, form: str) -> int:
    """Prints what happened, and returns the exit status for it."""
    deadline = time.monotonic() + timeout_s
    with listing_choices("status --wait"):
        found = _find(name, timeout_s)
    run = status_client.pinned(run_in(found))
    if found.note:
        say(found.note)
    incidents_of(run)  # This raises if the folder cannot be read.
    status_client.await_first_snapshot(run, found.watcher, STARTS_WITHIN_S if found.job else APPEARS_WITHIN_S)
    waited = Wait(run, found.watcher, after).until(deadline)
    if form == "json":
        print_json(waited, follow=False)
    else:
        print_text(as_lines(_lines(waited)), follow=False)
    return EXIT_STATUSES[waited.event]


def _find(name: str | None, timeout_s: float) -> Found:
    deadline = time.monotonic() + min(timeout_s, APPEARS_WITHIN_S)
    # Even a short timeout must not give the job's earlier run for one that is starting.
    starts_within_s = min(STARTS_WITHIN_S, max(timeout_s, APPEARS_WITHIN_S))
    while True:
        try:
            return _live_one(Lookup(starts_within_s), name)
        except NothingFits:
            if time.monotonic() >= deadline:
                raise
        time.sleep(LOOK_EVERY_S)


def _live_one(lookup: Lookup, name: str | None) -> Found:
    """Prefers a job that is running to a run that has ended in the same folder, since only that can be waited for."""
    jobs = lookup.survey.watched
    found = lookup.run_or_job(name)
    if found.job or found.run is None:
        return found
    run = os.path.realpath(found.run)
    # Another job's folder may hang.
    paths = read_each_apart([job.run for job in jobs if job.run], os.path.realpath, FOLDER_WITHIN_S)
    here = [job for job in jobs if name is None and job.cwd == os.path.realpath(".")]
    if own := [job for job in jobs if job.run and paths.get(job.run) == run]:
        job, has_neighbours = own[-1], any(other not in own for other in here)
        note = f"waiting for {job.name} (pid {job.pid}), the latest job here. trainwatch ps lists the others"
        return Found(found.run, job, note if has_neighbours else "")
    has_ended = all(node.state in ("ended", "dead") for node in status_client.as_last_seen(found.run))
    return lookup.run_or_job(str(lookup.one_of(".", here).pid)) if here and has_ended else found


def _lines(waited: Waited) -> list[str]:
    lines = [waited.text]
    for incident in [*waited.incidents, *waited.advice]:
        resolved = " (resolved since)" if incident.status == "resolved" else ""
        lines.append(f"{incident.kind.upper()}  {incident.headline}{resolved}")
        lines.append(f"  More   trainwatch report {shlex.quote(incident.path)}")
    if waited.state in ("running", "restarting"):
        again = f"trainwatch status --wait --after {waited.last_incident} {shlex.quote(waited.run)}"
        lines += ["To wait for what comes next:", f"  More   {again}"]
    return lines
