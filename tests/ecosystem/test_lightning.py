"""Lightning starts its other ranks from rank 0, and keeps a thread there to watch them."""

import pytest
from support import incident_type, settings, wait_until

FLAGS = ["--on", "stall=stop", *settings("stall.at_start=5min")]
JOB = """
import lightning, torch

LOCK = threading.Lock()

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)

    def training_step(self, batch, index):
        time.sleep(0.05)
        LOCK.acquire()  # here
        if not (self.global_rank == {deadlocked_rank} and index == 30):
            LOCK.release()
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)

trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=1, logger=False, enable_checkpointing=False)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(120, 2)))
"""


def start(lab, deadlocked_rank):
    lab.env["GLOO_SOCKET_IFNAME"] = "lo"
    return lab.watch(lab.script(JOB.format(deadlocked_rank=deadlocked_rank)), *FLAGS)


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.slow
def test_a_deadlocked_rank_is_named_and_the_job_stopped(lab, rank):
    job = start(lab, deadlocked_rank=rank)
    incident = wait_until(lab.incidents, deadline_s=180)[0]
    assert (incident_type(incident), incident["confidence"]) == ("stall.deadlock", "high")
    assert (incident["culprit"]["rank"], incident["culprit"]["line"]) == (rank, lab.line_marked())
    assert job.wait(60) == 124


@pytest.mark.slow
def test_a_healthy_job_is_left_to_finish(lab):
    assert start(lab, deadlocked_rank=None).wait(180) == 0
    assert lab.incidents() == []
