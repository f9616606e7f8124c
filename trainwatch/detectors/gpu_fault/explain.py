"""Writes the incident for a faulty card."""

from trainwatch.detectors.context import name_gpu, new_incident
from trainwatch.ecosystem.gpus import nvidia
from trainwatch.history.gpus import GpuHistory
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.gpus import POWER_BRAKE, Gpu
from trainwatch.model.incident import Incident
from trainwatch.model.kinds import GpuFaultCause


def readings_of(gpu: Gpu) -> str:
    parts = [
        gpu.busy_percent is not None and f"{gpu.busy_percent}% busy",
        gpu.clock_mhz is not None
        and f"{gpu.clock_mhz} MHz" + (f" of {gpu.max_clock_mhz}" if gpu.max_clock_mhz else ""),
        gpu.power_w is not None
        and f"{gpu.power_w:.0f} W" + (f" of {gpu.power_limit_w:.0f}" if gpu.power_limit_w else ""),
        gpu.temperature_c is not None and f"{gpu.temperature_c} °C",
        gpu.throttled_for and f"throttled for {gpu.throttled_for}",
    ]
    return ", ".join(each for each in parts if each)


def write_incident(history: History, gpu: GpuHistory, cause: GpuFaultCause, since: float) -> Incident:
    last = gpu.last
    xids = list(dict.fromkeys(xid for t, xid in gpu.xids if t > since))
    known = next((xid for xid in xids if xid in nvidia.XIDS), None)
    lasted = words.duration(history.settings.speed.hold_s)
    what, advice = {
        "lost": (f"no longer answers ({last.lost or f'{last.stuck_in} does not return'})", nvidia.LOST_ADVICE),
        "xid": ("reported an error", nvidia.UNKNOWN_XID_ADVICE),
        "ecc": ("has had an uncorrectable memory error", nvidia.ECC_ADVICE),
        "power": (f"has been braked for lack of power for {lasted}", nvidia.POWER_ADVICE),
        "thermal": (f"has been overheating for {lasted}", nvidia.HEAT_ADVICE),
    }[cause]
    told = ", ".join(
        f"Xid {xid}" + (f" ({nvidia.XIDS[xid].meaning})" if xid in nvidia.XIDS else "") for xid in xids[:4]
    )
    incident = new_incident(history, "gpu_fault", cause, f"{last.title} {what}" + (f": {told}" if told else ""))
    name_gpu(history, incident, last.uuid)
    incident.advice = [nvidia.XIDS[known].advice if known else advice]
    if gpu.ecc_rose_at is not None and gpu.ecc_rose_at > since:
        incident.evidence.append(f"Its count of uncorrected memory errors rose to {gpu.ecc_errors} during this run.")
    if readings := next(filter(None, (readings_of(each) for _, each in reversed(gpu.readings))), None):
        incident.evidence.append(f"Its last readings: {readings}.")
    incident.evidence.append(f"Its UUID is {last.uuid}.")
    if cause == "power" and not last.is_hot and last.temperature_c is not None:
        incident.ruled_out.append(f"not heat: {last.temperature_c} °C")
    elif cause == "power" and not (last.reasons or 0) & POWER_BRAKE:
        incident.confidence = "medium"
        incident.unseen.append("whether it is for heat: the card gives neither its temperature nor a reason")
    if cause == "xid" and known and nvidia.XIDS[known].is_of_one_process and (others := gpu.neighbours()):
        incident.evidence.append(f"An Xid names no process, and pid {others[0].pid} uses this card too.")
        incident.confidence = "medium"
    return incident
