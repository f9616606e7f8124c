"""Writes the incident for a faulty card."""

from trainwatch.detectors.context import name_gpu, new_incident
from trainwatch.history.gpus import GpuHistory
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.gpus import POWER_BRAKE, Gpu
from trainwatch.model.incident import Incident
from trainwatch.model.kinds import GpuFaultCause

POWER_ADVICE = (
    "Check the power supply and the card's cables, and switch the machine off fully: a reboot may not clear it. "
    "If a lower limit (nvidia-smi -pl) ends it, the supply is too weak."
)
HEAT_ADVICE = "Check the fans, the dust and the airflow. Until then, a lower limit (nvidia-smi -pl) makes less heat."
_PROGRAM = "It is mostly the program's fault: run it again with CUDA_LAUNCH_BLOCKING=1 to find the line."
_MEMORY = "Resume from a checkpoint from before it, and have the card reset. If it recurs, have it replaced."
_FIRMWARE = "Have the card reset or the machine rebooted, and try another driver if it recurs."
_OFF_THE_BUS = "Reboot, then check the card's power, heat and seating."
_XIDS = {
    13: ("a kernel raised an exception", _PROGRAM),
    31: ("a kernel used a bad address", _PROGRAM),
    48: ("an uncorrectable memory error", _MEMORY),
    54: ("its auxiliary power is not connected", "Check its power cables."),
    62: ("its firmware halted", _FIRMWARE),
    64: ("it could not remap a bad row of memory", "Have the card reset, and ask for a replacement."),
    74: ("an NVLink error", "Have the link checked, and the card reset."),
    79: ("it fell off the bus", _OFF_THE_BUS),
    94: ("an uncorrectable memory error in one program", _MEMORY),
    95: ("an uncorrectable memory error that was not contained", _MEMORY),
    109: ("a context switch timed out", _FIRMWARE),
    119: ("its GSP firmware does not answer", _FIRMWARE),
    120: ("its GSP firmware failed", _FIRMWARE),
    140: ("an uncorrectable memory error that was not contained", _MEMORY),
}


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
    known = next((xid for xid in xids if xid in _XIDS), None)
    lasted = words.duration(history.settings.speed.hold_s)
    what, advice = {
        "lost": (f"no longer answers ({last.lost or f'{last.stuck_in} does not return'})", _OFF_THE_BUS),
        "xid": ("reported an error", "Look the number up in NVIDIA's Xid catalogue, and see dmesg."),
        "ecc": ("has had an uncorrectable memory error", _MEMORY),
        "power": (f"has been braked for lack of power for {lasted}", POWER_ADVICE),
        "thermal": (f"has been overheating for {lasted}", HEAT_ADVICE),
    }[cause]
    told = ", ".join(f"Xid {xid}" + (f" ({_XIDS[xid][0]})" if xid in _XIDS else "") for xid in xids[:4])
    incident = new_incident(history, "gpu_fault", cause, f"{last.title} {what}" + (f": {told}" if told else ""))
    name_gpu(history, incident, last.uuid)
    incident.advice = [_XIDS[known][1] if known else advice]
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
    if cause == "xid" and known in (13, 31, 94) and (others := gpu.neighbours()):
        incident.evidence.append(f"An Xid names no process, and pid {others[0].pid} uses this card too.")
        incident.confidence = "medium"
    return incident
