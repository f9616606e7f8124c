import torch
from torch import nn

CLASSES = 21


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Conv2d(3, 12, 3, padding=1), nn.ReLU(), nn.Conv2d(12, CLASSES, 1))
        self.validation_outputs = []

    def training_step(self, images, masks):
        return nn.functional.cross_entropy(self.net(images), masks)

    @torch.no_grad()
    def validation_step(self, images, masks):
        logits = self.net(images)
        full_size = nn.functional.interpolate(logits, scale_factor=4).softmax(1)
        self.validation_outputs.append({"probs": full_size, "acc": (logits.argmax(1) == masks).float().mean().item()})

    def on_validation_epoch_end(self):
        return sum(out["acc"] for out in self.validation_outputs) / len(self.validation_outputs)
