"""One incident for each thing that keeps growing. Before it opens, the job is asked what lies behind it."""

from dataclasses import dataclass

from trainwatch.detectors.growth import rule
from trainwatch.detectors.growth.plateau import Plateau
from trainwatch.detectors.growth.symptoms import Growth
from trainwatch.detectors.memory_growth import explain as explain_memory_growth
from trainwatch.detectors.memory_growth import variables
from trainwatch.detectors.resource import explain as explain_resource
from trainwatch.engine.tracker import Case, Docket
from trainwatch.history.gauges import MEMORIES, SHM, Gauge
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import Effect, Inspect
from trainwatch.model.incident import Incident
from trainwatch.model.usage import Topic

FIRST_WALK_AT = 0.6  # ripeness
WALKS_APART = 1 / 6  # of the window, in each of whose parts it grew
MAX_ASKS = 12

_TOPICS: dict[str, Topic] = {
    "private": "variables",
    "shared": "variables",
    "card": "variables",
    "descriptors": "descriptors",
    "threads": "threads",
    "disk": "folders",
    "inodes": "folders",
}


@dataclass
class _Inquiry:
    growth: Growth
    request: Inspect | None = None
    asks: int = 0
    awaited_until: float | None = None
    next_at: float = 0.0
    answer: records.Inspection | None = None
    case: Case | None = None
    plateau: Plateau | None = None


class GrowthWatch:
    def __init__(self, history: History, docket: Docket) -> None:
        self._history, self._docket = history, docket
        self._inquiries: dict[tuple[str, str], _Inquiry] = {}
        self._level_since: dict[tuple[str, str], float] = {}  # for each gauge whose last incident levelled off

    def feed(self, record: records.Record) -> list[Effect]:
        effects = [effect for each in self._inquiries.values() if each.case for effect in each.case.feed(record)]
        if isinstance(record, records.Inspection):
            for each in self._inquiries.values():
                if each.request and (each.request.topic, each.request.subject) == (record.topic, record.subject):
                    each.answer, each.awaited_until = record, None
        elif record is self._history.gauges.latest and not self._docket.is_stopping:
            for key, gauge in self._history.gauges.all.items():
                if gauge.name != "used":
                    effects += self._consider(key, gauge)
        return effects

    def _consider(self, key: tuple[str, str], gauge: Gauge) -> list[Effect]:
        history, inquiry = self._history, self._inquiries.get(key)
        growth = rule.longest_observed(history, gauge)
        if inquiry and inquiry.case and inquiry.plateau:
            if outcome := inquiry.plateau.outcome(gauge):
                del self._inquiries[key]
                if inquiry.plateau.level_since is not None:
                    self._level_since[key] = inquiry.plateau.level_since
                return inquiry.case.resolve(outcome)
            return self._follow_up(inquiry, inquiry.case, growth) if growth and growth.fraction_observed >= 1 else []
        if growth is None or growth.fraction_observed < FIRST_WALK_AT or self._is_covered(growth):
            if inquiry and history.now - inquiry.growth.trend.last.t > inquiry.growth.trend.span_s:
                del self._inquiries[key]
            return []
        inquiry = inquiry or self._inquiries.setdefault(key, _Inquiry(growth))
        inquiry.growth = growth
        if history.now < (inquiry.awaited_until or inquiry.next_at):
            return []
        asks_needed = {"variables": 2, None: 0}.get(self._topic(growth), 1)
        if inquiry.asks < asks_needed and (growth.fraction_observed >= 1 or inquiry.asks + 1 < asks_needed):
            return self._ask(inquiry, anew=inquiry.asks == 0)
        if growth.fraction_observed < 1:
            return []
        is_ours = rule.concerns_the_job(history, growth, explain_resource.is_in_own_folders(growth, inquiry.answer))
        if not is_ours or variables.will_fit(growth, inquiry.answer):
            inquiry.asks, inquiry.awaited_until, inquiry.next_at = 0, None, history.now + growth.trend.span_s / 2
            return []
        inquiry.case = self._docket.add(self._write(inquiry))
        paused_s = growth.trend.first.t - self._level_since.pop(key, growth.trend.first.t)
        inquiry.plateau = Plateau(history, growth, paused_s)
        inquiry.case.may_act, inquiry.next_at = self._is_near(gauge), history.now + growth.trend.span_s / 2
        inquiry.awaited_until = None
        return inquiry.case.open()

    def _follow_up(self, inquiry: _Inquiry, case: Case, growth: Growth) -> list[Effect]:
        """Keeps the forecast true, and looks for the variable again while none has been found."""
        now, was_near = self._history.now, case.may_act
        case.may_act = self._is_near(growth.gauge)
        if was_near and case.awaits_recheck:
            return case.still_holds()
        if now < (inquiry.awaited_until or inquiry.next_at) or self._label(growth) != self._label(inquiry.growth):
            return []
        was_explained = bool(case.incident.culprit and case.incident.culprit.variable)
        walks_again = self._topic(growth) == "variables" and not was_explained and inquiry.asks < MAX_ASKS
        if walks_again and inquiry.next_at:
            return self._ask(inquiry, anew=False, then_wait=False)
        inquiry.awaited_until, inquiry.next_at = None, now + min(growth.trend.span_s, growth.left_s) / 2 + 1
        incident = self._write(_Inquiry(growth, answer=inquiry.answer))
        is_explained = bool(incident.culprit and incident.culprit.variable)
        return case.revise(incident) if is_explained and not was_explained else case.update(forecast=incident.forecast)

    def _ask(self, inquiry: _Inquiry, anew: bool, then_wait: bool = True) -> list[Effect]:
        history, growth, topic = self._history, inquiry.growth, self._topic(inquiry.growth)
        assert topic is not None
        subject = growth.gauge.path or (inquiry.request.subject if inquiry.request and not anew else growth.pid or 0)
        if isinstance(subject, int) and subject not in history.processes.live:
            subject, anew = growth.pid or 0, True
        interval_s = history.settings.sample_interval_s
        within_s = max(3 * history.progress.long_gap_s, history.settings.growth.hold_s / 6)
        within_s = max(min(within_s, growth.left_s / 8), 2 * interval_s, 1.5)
        inquiry.request, inquiry.asks = Inspect(topic, subject, within_s, anew), inquiry.asks + 1
        inquiry.awaited_until = history.now + within_s + 2 * interval_s
        apart_s = min(WALKS_APART * growth.trend.span_s, growth.left_s / 8) if anew and topic == "variables" else 0.0
        inquiry.next_at = history.now + apart_s if then_wait else 0.0
        return [inquiry.request]

    def _topic(self, growth: Growth) -> Topic | None:
        history, topic = self._history, _TOPICS.get(growth.gauge.name)
        can_walk = history.started.probe and history.settings.growth.variables
        return None if topic == "variables" and not (can_walk and self._label(growth)[1] != "process_count") else topic

    def _label(self, growth: Growth) -> tuple[str, str]:
        if growth.gauge.name in MEMORIES:
            return explain_memory_growth.KIND, explain_memory_growth.cause_of(growth)
        return explain_resource.KIND, explain_resource.cause_of(growth.gauge)

    def _is_covered(self, growth: Growth) -> bool:
        """Muted, or told already. Shared memory that the job keeps fills /dev/shm too, and has its own incident."""
        kind, cause = self._label(growth)
        shared = self._history.gauges.get("shared")
        if (
            growth.gauge.path == SHM
            and shared
            and not self._is_near(growth.gauge)
            and rule.longest_observed(self._history, shared)
        ):
            return True
        is_told = cause != "disk" and self._docket.open_of(f"{kind}.{cause}") is not None
        return is_told or self._history.settings.mutes(kind, cause)

    def _is_near(self, gauge: Gauge) -> bool:
        growth = rule.soonest(self._history, gauge)
        return growth is not None and growth.left_s <= rule.near_s(self._history)

    def _write(self, inquiry: _Inquiry) -> Incident:
        write = (
            explain_memory_growth.write_incident
            if self._label(inquiry.growth)[0] == explain_memory_growth.KIND
            else explain_resource.write_incident
        )
        return write(self._history, inquiry.growth, inquiry.answer)
