"""One incident for each time that the job slows down. A stall absorbs it, and so does a card that lacks data."""

from trainwatch.cluster.merge import merge
from trainwatch.detectors.consent import may_be_acted_on
from trainwatch.detectors.gpu_idle.detector import IdleWatch
from trainwatch.detectors.growth.symptoms import Slowdown
from trainwatch.detectors.profiles import HOLDS_BETWEEN_DOUBTS, Profiles
from trainwatch.detectors.slowdown import rule
from trainwatch.detectors.slowdown.explain import baseline_stats, write_incident
from trainwatch.detectors.slowdown.straggler import timings_of
from trainwatch.engine.tracker import Case, Docket
from trainwatch.history.history import History
from trainwatch.history.step_times import step_time
from trainwatch.model import records
from trainwatch.model.effects import Effect
from trainwatch.model.peers import Straggling

PROFILE_AT = 2 / 3  # of the hold, so that it is ready in time
WORSE_FROM = 1.5


class SlowdownWatch:
    def __init__(self, history: History, docket: Docket, profiles: Profiles, idleness: IdleWatch) -> None:
        self._history, self._docket, self._profiles, self._idleness = history, docket, profiles, idleness
        self._open: tuple[Case, Slowdown] | None = None
        self._quiet_until = 0.0
        self._timed_at = 0.0

    def feed(self, record: records.Record) -> list[Effect]:
        effects = self._open[0].feed(record) if self._open else []
        has_block = isinstance(record, records.Tick) and self._history.step_times.closed_at == record.t
        has_news = isinstance(record, records.Peers) and bool(self._history.peers.timings) and not self._open
        if not (has_block or has_news or isinstance(record, records.Profile)):
            return effects
        if self._docket.is_stopping or self._docket.open_of("stall", "gpu_idle.input_pipeline"):
            return effects
        found = rule.slower(self._history) or rule.slower_than_earlier_runs(self._history)
        if found is None:
            self._history.peers.timings = []
        return self._follow_up(*self._open, found) if self._open else self._consider(found)

    def _follow_up(self, case: Case, told: Slowdown, found: Slowdown | None) -> list[Effect]:
        phase = self._history.step_times.phase
        if phase is not told.phase and phase and phase.baseline:
            self._open = None
            return case.resolve("The job went on to other work.")
        if rule.has_recovered(self._history, told):
            self._open = None
            return case.resolve("The pace is back to normal.")
        if found and step_time(found.window) >= WORSE_FROM * step_time(told.window):
            return self._consider(found)
        return case.still_holds() if found else []

    def _consider(self, found: Slowdown | None) -> list[Effect]:
        history, hold_s = self._history, self._history.settings.speed.hold_s
        early = found or rule.slower(history, PROFILE_AT)
        if early is None or history.now < self._quiet_until or history.settings.mutes("slowdown", "any"):
            return []
        since = max(early.window[0].began_at, history.now - 2 * hold_s - early.window[-1].seconds)
        has_ranks = bool(history.processes.ranks())
        if found is None or not self._profiles.is_ready(since, has_ranks):
            return self._profiles.ask(since, has_ranks)
        straggling = self._compare_ranks(found)
        is_early = history.now - self._timed_at < hold_s and history.peers.overview(history.now) is not None
        if is_early and (straggling is None or straggling.ranks < history.peers.world):
            return []
        incident = write_incident(history, found, self._profiles.latest, straggling)
        if incident is None:
            self._quiet_until = history.now + HOLDS_BETWEEN_DOUBTS * hold_s
            return []
        if history.settings.mutes(incident.kind, incident.cause):
            self._quiet_until = history.now + HOLDS_BETWEEN_DOUBTS * hold_s
            return []
        if self._open:  # it has got worse, which is news only if the cause is another
            case = self._open[0]
            self._open = (case, found)
            is_news = incident.cause not in (case.incident.cause, "unknown")
            if is_news:
                case.may_act = may_be_acted_on(history, incident)
            return case.revise(incident) if is_news else case.update(step_s=incident.step_s)
        if incident.cause == "input_pipeline" and (effects := self._idleness.absorb_slow_batches()):
            return effects
        self._open = (self._docket.add(incident), found)
        self._open[0].may_act = may_be_acted_on(history, incident)
        return self._open[0].open()

    def _compare_ranks(self, found: Slowdown) -> Straggling | None:
        history, peers = self._history, self._history.peers
        if not peers.timings:
            self._timed_at = history.now
        peers.timings = timings_of(history, found, baseline_stats(history, found), self._profiles.latest)
        return (peers.overview(history.now) or merge({"": peers.digest(0.0)})).straggling
