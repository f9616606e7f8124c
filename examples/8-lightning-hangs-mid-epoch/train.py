"""One sample's file is missing, and its DataLoader worker tries again for ever. Both ranks then wait."""

import time
from pathlib import Path

import lightning
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset

SHARDS = 200
PER_SHARD = 128


class Features(Dataset):
    def __len__(self):
        return SHARDS * PER_SHARD

    def __getitem__(self, index):
        path = Path(f"shards/{index // PER_SHARD}.pt" if index != 20_001 else "shards/relabelled.pt")
        while True:
            try:
                features = torch.load(path)[index % PER_SHARD]
                return features, features[:4].argmax()
            except OSError:  # The network drive is flaky.
                time.sleep(1)


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(32, 4)

    def prepare_data(self):
        Path("shards").mkdir(exist_ok=True)
        for shard in range(SHARDS):
            torch.save(torch.randn(PER_SHARD, 32), f"shards/{shard}.pt")

    def training_step(self, batch):
        features, labels = batch
        time.sleep(0.1)  # This stands for a larger model.
        loss = F.cross_entropy(self.layer(features), labels)
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=3e-3)


if __name__ == "__main__":
    lightning.seed_everything(0)
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=5)
    trainer.fit(Classifier(), DataLoader(Features(), batch_size=32, num_workers=2))
