"""All ranks of one mpirun are one job. The variables are those that Open MPI 4.1 and 5.0 set in a Slurm job."""

import pytest

from trainwatch.ecosystem import job_ids

VERSION_4 = {
    "PMIX_NAMESPACE": "983040001",
    "OMPI_MCA_orte_precondition_transports": "c0ac9bab1a88e2e9-57e31a49857e82da",
}
VERSION_5 = {"PMIX_NAMESPACE": "prterun-n1-9120@1"}
FIRST_NODE = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0"}
REACHED_BY_SRUN = FIRST_NODE | {"SLURM_STEP_ID": "0"}
REACHED_BY_SSH = {}


def job_id(version, node):
    return job_ids.job_id_in(version | node | {"OMPI_UNIVERSE_SIZE": "2"})


@pytest.mark.parametrize("version", [VERSION_4, VERSION_5])
def test_the_id_is_the_same_however_a_node_is_reached(version):
    (only,) = {job_id(version, node) for node in (FIRST_NODE, REACHED_BY_SRUN, REACHED_BY_SSH, {"PBS_JOBID": "7"})}
    assert only.startswith(f"mpi-{version['PMIX_NAMESPACE']}")


def test_two_mpiruns_are_two_jobs_even_if_their_namespaces_collide():
    others = [VERSION_4 | {"OMPI_MCA_orte_precondition_transports": "1-2"}, {"PMIX_NAMESPACE": "prterun-n1-9200@1"}]
    assert len({job_id(version, FIRST_NODE) for version in (VERSION_4, VERSION_5, *others)}) == 4


@pytest.mark.parametrize(
    "variables",
    [{"PMIX_NAMESPACE": "slurm.pmix.7.0", "OMPI_COMM_WORLD_RANK": "1"}, {"PMI_RANK": "1", "HYDI_CONTROL_FD": "7"}],
    ids=["srun --mpi=pmix", "MPICH, which uses srun for every node"],
)
def test_a_step_that_covers_all_nodes_still_names_the_job(variables):
    assert job_ids.job_id_in(REACHED_BY_SRUN | variables) == "slurm-7.0"


def test_only_the_first_rank_of_mpich_speaks_for_the_job():
    assert [job_ids.is_later_task(REACHED_BY_SRUN | {"PMI_RANK": rank}) for rank in "01"] == [False, True]
