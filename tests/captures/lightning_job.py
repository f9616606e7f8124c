"""Usage: lightning_job.py STEPS FIRST_NAN_STEP [rich]"""

import sys
import time

import lightning
import torch
from lightning.pytorch.callbacks import RichProgressBar, TQDMProgressBar

STEPS, FIRST_NAN = map(int, sys.argv[1:3])


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch):
        time.sleep(0.1)
        loss = self.layer(batch).square().mean() * (float("nan") if self.global_step + 1 == FIRST_NAN else 1)
        self.log("train_loss", loss, prog_bar=True)
        self.last_loss = loss.item()
        return loss

    def validation_step(self, batch):
        self.log("val_loss", self.layer(batch).square().mean() + 5, prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.005)


def loader(batches):
    return torch.utils.data.DataLoader(torch.randn(batches * 8, 4), 8)


model = Model()
bar = RichProgressBar() if "rich" in sys.argv else TQDMProgressBar()
trainer = lightning.Trainer(max_epochs=2, callbacks=[bar], log_every_n_steps=5, enable_checkpointing=False)
trainer.fit(model, loader(STEPS // 2), loader(3))
with open("truth", "w") as truth:
    print(STEPS // 2, model.last_loss, file=truth)
