"""Runs the check of every cause, and picks the one to report."""

from trainwatch.detectors.slowdown.causes import gpu, host, job
from trainwatch.detectors.slowdown.causes.diagnosis import SlowdownDiagnosis
from trainwatch.detectors.slowdown.comparison import Comparison
from trainwatch.history.history import History
from trainwatch.model.kinds import KINDS


def diagnose(history: History, comparison: Comparison) -> SlowdownDiagnosis:
    """Returns a cause that accounts for enough of the extra time.

    If several do, their order in `SlowdownCause` decides, and not that of the list below.
    """
    results = [
        *(gpu.lower_clocks(comparison, before, now) for before, now in comparison.gpus()),
        gpu.contention(history, comparison),
        host.cpu_quota(history, comparison),
        host.memory_pressure(history, comparison),
        host.io_wait(comparison),
        host.cpu_contention(comparison) or host.stolen_cpu(comparison),
        job.data_loading(comparison),
        job.wait_for_ranks(history, comparison),
        gpu.more_work(history, comparison),
    ]
    fitting = [diagnosis for diagnosis in results if diagnosis]
    if any(diagnosis.cause == "unknown" for diagnosis in fitting):
        # The time is lost on a GPU or to another rank, and the job's code only waits for that.
        fitting = [diagnosis for diagnosis in fitting if diagnosis.cause != "code"]
    elif slower_code := job.slower_code(comparison):
        fitting.append(slower_code)
    if fitting:
        return min(fitting, key=lambda diagnosis: KINDS["slowdown"].causes.index(diagnosis.cause))
    advice = "Profile the job while it is slow (py-spy top --pid PID), and check what changed when it slowed down."
    return SlowdownDiagnosis("unknown", "", ["Nothing that was measured explains the extra time."], advice, "low")
