"""Usage: transformers_job.py STEPS FIRST_NAN_STEP"""

import sys
import time

import torch
from transformers import Trainer, TrainingArguments

STEPS, FIRST_NAN = map(int, sys.argv[1:3])


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
        self.steps = 0

    def forward(self, inputs, labels):
        self.steps += self.training
        time.sleep(0.1 * self.training)
        return {
            "loss": (self.layer(inputs) - labels).square().mean() * (float("nan") if self.steps == FIRST_NAN else 1)
        }


rows = [{"inputs": torch.randn(4), "labels": torch.ones(1)} for _ in range(STEPS * 4)]
arguments = TrainingArguments("out", num_train_epochs=2, logging_steps=4, eval_strategy="epoch", save_strategy="no")
trainer = Trainer(Model(), arguments, train_dataset=rows, eval_dataset=rows[:40])
trainer.train()
with open("truth", "w") as truth:
    print(STEPS, [each["loss"] for each in trainer.state.log_history if "loss" in each][-1], file=truth)
