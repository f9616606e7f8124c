"""Who is told what: once for each story and job, and again when it resolves. Each receiver has its own thread."""

import functools
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from trainwatch.actions import hook, notify
from trainwatch.concurrency import SerialQueue
from trainwatch.config.settings import Settings
from trainwatch.model import codec
from trainwatch.model.effects import Publish
from trainwatch.model.incident import Incident, JobFacts
from trainwatch.report import message
from trainwatch.store.incidents import Filed

RETRY_AFTER_S = (1, 5, 20, 60, 180, 600)
SEND_WITHIN_S = 20.0
MOST_IN_AN_HOUR = 20  # stories. A job that stalls and recovers all night must not flood a phone
HOOK_LINES_SHOWN = 10

Pending = tuple[str, dict[str, Any]]  # a URL and its message


class Notifier:
    def __init__(self, settings: Settings, run: Path | None, say: Callable[[str], None]) -> None:
        self._settings, self._run, self._say = settings, run, say
        self._queues = {url: SerialQueue("notify") for url in settings.notify}
        self._hook = SerialQueue("exec") if settings.exec else None
        self._told: set[int] = set()
        self._told_at: deque[float] = deque(maxlen=MOST_IN_AN_HOUR)
        self._is_ending = threading.Event()
        self.pending: list[Pending] = []

    @property
    def has_receivers(self) -> bool:
        return bool(self._queues or self._hook)

    def tell(self, event: Publish, filed: Filed | None) -> None:
        """`filed` is None where the folder did not answer: then it cannot be known whether another node tells it."""
        incident, path = event.incident, filed.path if filed else None
        if event.event == "resolved" and event.number in self._told and (filed is None or filed.is_ours):
            self.tell_resolved(incident, path)
        if event.event != "opened" or incident.caused_by or event.number in self._told:
            return
        if filed is None or filed.is_ours:
            self._told.add(event.number)
        if filed and not filed.begins_chain:
            return
        is_flood = len(self._told_at) == MOST_IN_AN_HOUR and time.monotonic() - self._told_at[0] < 3600
        if is_flood and incident.kind != "crash":
            self._told.discard(event.number)
            self._say(f"{MOST_IN_AN_HOUR} incidents were sent in the last hour, so this one is not")
            return
        self._told_at.append(time.monotonic())
        self.send(
            "opened",
            incident.kind.upper(),
            message.verdict(incident, event.job_note, path),
            incident.job,
            incident,
            path,
        )

    def tell_resolved(self, incident: Incident, path: Path | None) -> None:
        text = message.as_text([*incident.outcome[-1:], f"It was: {incident.headline}"])
        self.send("resolved", "resolved", text, incident.job, incident, path)

    def send(
        self,
        event: str,
        what: str,
        body: str,
        job: JobFacts | None,
        incident: Incident | None = None,
        path: Path | None = None,
    ) -> None:
        payload = payload_of(event, message.title(what, job), body, incident, self._run)
        self.take_over([(url, payload) for url in self._queues])
        if self._hook and incident:
            self._hook.add(lambda: self._run_hook(event, incident, path))

    def take_over(self, messages: Sequence[Pending]) -> None:
        for each in messages:
            self.pending.append(each)
            self._queues[each[0]].add(functools.partial(self._deliver, each))

    def close(self, within_s: float, is_handed_over: bool) -> None:
        """Before a restart, what is still pending goes to the next watcher."""
        if not is_handed_over:
            self._is_ending.set()
        deadline = time.monotonic() + within_s
        receivers = [(notify.shown(url), work_queue) for url, work_queue in self._queues.items()]
        for name, work_queue in [*receivers, ("--exec", self._hook)]:
            if work_queue and not work_queue.finish(max(0.01, deadline - time.monotonic())) and not is_handed_over:
                self._say(f"warning: {name} was not done in time, and may have missed a message. See telling.at_exit")

    def _deliver(self, pending: Pending) -> None:
        url, payload = pending
        failure, tries_at_end = notify.send(url, payload, SEND_WITHIN_S), 0
        for pause_s in RETRY_AFTER_S:
            if failure is None or not failure.may_pass or tries_at_end > 2:
                break
            if self._is_ending.wait(pause_s):
                tries_at_end += 1
                time.sleep(RETRY_AFTER_S[0])
            failure = notify.send(url, payload, SEND_WITHIN_S)
        self.pending.remove(pending)
        if failure:
            self._say(
                f"warning: {notify.shown(url)} was not notified: {failure.why}. Try it with: trainwatch test-notify"
            )

    def _run_hook(self, event: str, incident: Incident, path: Path | None) -> None:
        try:
            problem, output = run_hook(self._settings, event, incident, path, self._run)
        except OSError as error:
            problem, output = f"could not start ({error.strerror})", ""
        for line in output.splitlines()[-HOOK_LINES_SHOWN:]:
            self._say(f"exec: {line}")
        if problem:
            self._say(f"warning: the --exec command {problem}")


def payload_of(event: str, title: str, body: str, incident: Incident | None, run: Path | None) -> dict[str, Any]:
    shorter = incident and msgspec.json.decode(codec.encode(msgspec.structs.replace(incident, timeline=None)))
    folder = run and os.fsencode(run.absolute()).decode(errors="replace")
    return {
        "event": event,
        "title": title,
        "body": body,
        "text": f"{title}\n{body}",
        "run": folder,
        "incident": shorter,
    }


def run_hook(
    settings: Settings, event: str, incident: Incident, path: Path | None, run: Path | None
) -> tuple[str | None, str]:
    variables = {"TRAINWATCH_EVENT": event, "TRAINWATCH_KIND": incident.kind, "TRAINWATCH_CAUSE": incident.cause}
    variables["TRAINWATCH_RUN"] = str(run.absolute()) if run else ""
    return hook.run(settings.exec, path, codec.encode_pretty(incident), variables, settings.telling.exec_timeout_s)
