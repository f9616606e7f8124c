"""The quick reading of the environment before the job starts must know every launcher in the catalog."""

from trainwatch.ecosystem import environment
from trainwatch.ecosystem.catalog import all_software
from trainwatch.sensors import scheduler


def test_every_launchers_job_id_is_read_before_the_job_starts():
    for launcher in [software.job_id for software in all_software() if software.job_id]:
        variables = {launcher.job: "7", launcher.step: "0"} if launcher.step else {launcher.job: "7"}
        assert scheduler.job_id_in(variables) == environment.job_id_in(variables)


def test_every_launchers_task_number_is_read_before_the_job_starts():
    names = [name for software in all_software() for name in software.task_numbers]
    assert all(scheduler.is_later_task({name: "1"}) and not scheduler.is_later_task({name: "0"}) for name in names)
