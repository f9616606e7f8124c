"""Lightning's own bars, sanity check, validation twice an epoch and checkpoints, around a compiled model."""

import lightning
import torch
from corpus import ByteModel, Passages, time_is_up
from torch.utils.data import DataLoader


class Module(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.model = torch.compile(ByteModel())

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        loss = self.model(batch)
        self.log("train_loss", loss, prog_bar=True)
        self.trainer.should_stop = time_is_up()
        return loss

    def validation_step(self, batch: torch.Tensor) -> None:
        self.log("val_loss", self.model(batch), prog_bar=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), 1e-3)


best = lightning.pytorch.callbacks.ModelCheckpoint(monitor="val_loss", save_top_k=2)
lightning.Trainer(max_epochs=10_000, val_check_interval=0.5, accumulate_grad_batches=2, callbacks=[best]).fit(
    Module(),
    DataLoader(Passages("training", 8000), batch_size=8, shuffle=True, num_workers=2),
    DataLoader(Passages("validation", 2000), batch_size=8, num_workers=1),
)
