"""Reads a job's id and a task's number from the variables of schedulers and launchers.

The job's start waits for this, so the variables are listed here, and not in the files of `launchers/`.
"""

from collections.abc import Mapping

SLURM_JOB = "SLURM_JOB_ID"
_MPI_NAMESPACE = "PMIX_NAMESPACE"
_SET_BY_MPIRUN = "OMPI_UNIVERSE_SIZE"  # Neither `srun --mpi=pmix` nor a script that only copies the rank sets this.
_MPI_RANDOM_KEY = "OMPI_MCA_orte_precondition_transports"  # Up to version 4, Open MPI's mpirun draws it for each job.

# The outermost launcher comes first. Slurm leads the schedulers, because its id also tells a job's steps apart.
_JOB_VARIABLES = {
    "slurm": SLURM_JOB,
    "lsf": "LSB_JOBID",
    "pbs": "PBS_JOBID",
    "mpi": _MPI_NAMESPACE,
    "torchrun": "TORCHELASTIC_RUN_ID",
}
_STEP_VARIABLES = {"slurm": "SLURM_STEP_ID"}
_UNNAMED = {"torchrun": "none"}  # The variable has this value if the user gave no id.
# These number the processes that print to one log.
_TASK_VARIABLES = ("SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "LOCAL_RANK")


def job_id_in(environment: Mapping[str, str]) -> str | None:
    """Returns the id that the outermost launcher gave the job, such as "slurm-123.0", or that mpirun gave it."""
    if _SET_BY_MPIRUN in environment and environment.get(_MPI_NAMESPACE):
        return _id_from_mpirun(environment)
    for launcher, variable in _JOB_VARIABLES.items():
        job = environment.get(variable)
        if job and job != _UNNAMED.get(launcher):
            step = launcher in _STEP_VARIABLES and environment.get(_STEP_VARIABLES[launcher])
            return f"{launcher}-{job}.{step}" if step else f"{launcher}-{job}"
    return None


def is_later_task(environment: Mapping[str, str]) -> bool:
    """Decides whether this is one of several processes that print to one log, and not the first of them."""
    return any(environment.get(name, "0") != "0" for name in _TASK_VARIABLES)


def _id_from_mpirun(environment: Mapping[str, str]) -> str:
    """Returns the id of a job that Open MPI's mpirun has started.

    A scheduler's variables differ between its nodes. mpirun starts the ranks on its own node itself, and reaches the
    others through srun, which adds a step, or through ssh, which passes on nothing. MPICH treats all nodes alike.
    """
    import zlib

    # Up to version 4, only 16 bits of the namespace differ from job to job, so two jobs in one folder could share it.
    key = environment.get(_MPI_RANDOM_KEY)
    return f"mpi-{environment[_MPI_NAMESPACE]}" + (f"-{zlib.crc32(key.encode()):08x}" if key else "")
