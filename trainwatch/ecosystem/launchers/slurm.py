"""Slurm."""

from trainwatch.ecosystem import signatures
from trainwatch.ecosystem.signatures import Priority, ended_by_scheduler
from trainwatch.ecosystem.software import (
    AFTER_CLIENT,
    IN_BATCH_SCRIPT,
    NAME,
    RankVariables,
    Software,
)
from trainwatch.ecosystem.startup_names import SLURM_STEP_DAEMON

BATCH_SCRIPT_SUFFIX = "/slurm_script"  # Slurm runs its own copy of the batch script under this name.
CANCELLED = "CANCELLED"
CANCEL_MESSAGE = rb"\*\*\* JOB (\d+) ON \S+ CANCELLED AT [^*\n]{1,100}\*\*\*"  # The group is the job's id.

SIGTERM_ADVICE = "`sacct -j JOB -o state%30` says whether it was cancelled, was preempted or reached its time limit."
STEP_CANCELLED = ended_by_scheduler(
    "its step was cancelled",
    "`sacct -j JOB -o jobid,state%30,exitcode` says whether someone cancelled it, or one of its tasks failed.",
    Priority.SCHEDULER_CANCEL,
)

SOFTWARE = Software(
    "slurm",
    clients={"srun": AFTER_CLIENT, "sbatch": IN_BATCH_SCRIPT},
    tasks=RankVariables("SLURM_PROCID", "SLURM_NTASKS"),
    line_prefixes=(r" {0,4}(\d{1,5}):(?: |$)",),  # `srun --label` prints this.
    message_starts=(SLURM_STEP_DAEMON, "srun:"),
    host_mentions=(rf" ON {NAME} CANCELLED", rf"srun: error: {NAME}: task"),
    errors={
        r"Detected \d+ oom[-_]kill event": signatures.OOM_KILL,
        r"task \d+: Out Of Memory": signatures.OOM_KILL,
        r"Exceeded (?:job|step) memory limit": signatures.OOM_KILL,
        r"CANCELLED AT \S+ DUE TO TIME LIMIT": signatures.TIME_LIMIT,
        r"CANCELLED AT \S+ DUE TO (?:PREEMPTION|JOB REQUEUE)": ended_by_scheduler(
            "it was preempted or requeued", "Resume from the last checkpoint."
        ),
        r"CANCELLED AT \S+ DUE TO NODE FAILURE": ended_by_scheduler(
            "its node failed", "Tell the cluster's administrators, and resume on another node."
        ),
        r"\*\*\* JOB \S+ ON \S+ CANCELLED AT": ended_by_scheduler(
            "it was cancelled", "`sacct -j JOB -o state%30` says who cancelled it.", Priority.SCHEDULER_CANCEL
        ),
        r"\*\*\* STEP \S+ (?:ON \S+ )?CANCELLED AT": STEP_CANCELLED,
    },
    exit_reports=(r"srun: error: .*Exited with exit code (?P<status>\d{1,3})",),
)


def is_own_job_id(job_id: str | None) -> bool:
    """Decides whether a job id from `job_ids.job_id_in` is one of Slurm's."""
    return job_id is not None and job_id.startswith(f"{SOFTWARE.name}-")
