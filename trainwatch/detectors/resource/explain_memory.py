"""Writes the incident for memory that is nearly gone."""

from trainwatch.detectors.context import advice_on_workers, culprit_of, new_incident
from trainwatch.detectors.growth.forecast import forecast_of
from trainwatch.detectors.growth.symptoms import OWN_SHARE, Emergency
from trainwatch.history.gauges import limit_name
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Incident


def write_incident(history: History, emergency: Emergency) -> Incident:
    memory, growth, gauges = emergency.memory, emergency.growth, history.gauges
    left = f"{words.size(memory.room_bytes)} of {limit_name(memory)} is left"
    if emergency.form == "thrashing":
        headline = f"Memory is thrashing: everything waits for it {emergency.stalled_share:.0%} of the time, and {left}"
    elif growth:
        headline = f"At this rate memory runs out in about {words.duration(max(1.0, growth.left_s))}: {left}"
    else:
        headline = f"Memory is nearly gone: {left}"
    incident = new_incident(history, "resource", "memory", headline)
    held = gauges.latest.processes if gauges.latest else []
    in_job = sum(gauges.own_bytes.values()) + max((each.shared_bytes for each in held), default=0)
    used = memory.limit_bytes - memory.room_bytes
    is_own = growth.is_own if growth else in_job >= OWN_SHARE * used
    if growth:
        incident.forecast = forecast_of(history, growth)
        taker = "The job takes" if is_own else "Something other than the job's processes takes"
        incident.evidence.append(
            f"{taker} {words.size(60 * growth.trend.rate)} a minute, and has for {words.duration(growth.trend.span_s)}."
        )
    incident.evidence.append(f"The job holds {words.size(in_job)} of the {words.size(used)} in use.")
    pid = growth.pid if growth else max(gauges.own_bytes, key=lambda each: gauges.own_bytes[each], default=None)
    if is_own and (process := history.processes.known(pid or 0)):
        incident.culprit = culprit_of(history, process)
        name = history.processes.name(process)
        incident.evidence.append(f"Of its processes, {name} {'has gained' if growth else 'holds'} the most.")
        advice = "Have it save a checkpoint now. Then keep less in memory, or ask for more."
        incident.advice = [advice, *advice_on_workers(history)]
    else:
        incident.advice = [
            "See what else holds memory (top -o RES; df -h -t tmpfs), and have the job save a checkpoint."
        ]
    # Loading may end at any moment, and a job can live for ever just under its limit.
    is_certain = emergency.form == "thrashing" or (emergency.form == "running out" and history.is_training)
    incident.confidence = "high" if is_certain and is_own else "medium"
    incident.unseen += gauges.latest.unseen if gauges.latest else []
    if memory.stalled_s is None:
        incident.unseen.append("whether it thrashes: the kernel gives no pressure figures here")
    return incident
