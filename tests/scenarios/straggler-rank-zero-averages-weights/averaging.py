import copy

import torch


class WeightAverage:
    def __init__(self, model):
        self.model = copy.deepcopy(model).requires_grad_(False)
        self.count = 0
        self.temperature = 1.0

    def update(self, model):
        self.count += 1
        for mean, parameter in zip(self.model.parameters(), model.parameters()):
            mean.lerp_(parameter.detach(), 1 / self.count)

    def calibrate(self, inputs, labels):
        logits, scores = self.model(inputs), {}
        for hundredths in range(20, 620):
            scores[hundredths] = torch.nn.functional.cross_entropy(logits * 100 / hundredths, labels).item()
        self.temperature = min(scores, key=scores.get) / 100
