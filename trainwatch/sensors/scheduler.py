"""Reads the job's id and the task's number from the environment, before the job starts.

`ecosystem.environment` gives the same answers, but loads the whole catalog to do so, which would delay every job.
"""

from collections.abc import Mapping


def job_id_in(environment: Mapping[str, str]) -> str | None:
    """Returns an id that all nodes of the job share, if the scheduler or launcher gives one."""
    if job := environment.get("SLURM_JOB_ID"):
        step = environment.get("SLURM_STEP_ID")
        return f"slurm-{job}.{step}" if step else f"slurm-{job}"
    for name, variable in [("pbs", "PBS_JOBID"), ("lsf", "LSB_JOBID"), ("mpi", "PMIX_NAMESPACE")]:
        if job := environment.get(variable):
            return f"{name}-{job}"
    run = environment.get("TORCHELASTIC_RUN_ID", "none")  # "none" is also torchrun's default.
    return None if run == "none" else f"torchrun-{run}"


def is_later_task(environment: Mapping[str, str]) -> bool:
    """Says whether this is a task other than the first. All tasks print to one log, so only the first greets."""
    return any(
        environment.get(variable, "0") != "0" for variable in ("SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "LOCAL_RANK")
    )
