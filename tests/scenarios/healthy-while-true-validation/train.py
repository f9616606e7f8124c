import time

import torch

from net import Classifier, draw


class Accuracy:
    def __init__(self):
        self.right = self.seen = 0

    def add(self, logits, labels):
        self.right += int((logits.argmax(1) == labels).sum())
        self.seen += len(labels)


@torch.no_grad()
def evaluate(model, batches):
    meter = Accuracy()
    while True:
        try:
            x, y = next(batches)
        except StopIteration:
            return meter.right / meter.seen
        meter.add(model(x), y)
        time.sleep(0.05)


model = Classifier()
for step in range(1, 71):
    print(f"step {step}/70 loss {model.fit_batch(*draw()):.4f}", flush=True)
    time.sleep(0.1)
    if step == 50:
        print(f"accuracy {evaluate(model, (draw(512) for _ in range(200))):.3f}", flush=True)
