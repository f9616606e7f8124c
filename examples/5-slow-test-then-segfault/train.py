"""The test phase searches on the CPU, by design. Then a decoder whose bindings do not match its library crashes."""

from collections import defaultdict

import ctcbeam
import simulated_gpu
import torch
from tqdm import tqdm

LETTERS = 29


def train(model):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for step in range(1, 601):
        letters = torch.randint(LETTERS, (128,))
        loss = torch.nn.functional.cross_entropy(model(torch.eye(LETTERS)[letters]), letters)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        simulated_gpu.work(0.4)
        print(f"step {step} loss {loss.item():.4f}")


def beam_search(frames, width=48):
    beams = [((), 0.0)]
    for frame in frames:
        scores = defaultdict(float)
        for text, score in beams:
            for letter, log_probability in enumerate(frame):
                scores[(*text[-4:], letter)] += score + log_probability
        beams = sorted(scores.items(), key=lambda each: -each[1])[:width]
    return beams[0][0]


@torch.no_grad()
def test(model, seconds=330):
    bar = tqdm(range(10**5), desc="Testing")
    for _ in bar:
        frames = model(torch.randn(200, LETTERS)).log_softmax(1)
        beam_search(frames.tolist())
        if bar.format_dict["elapsed"] > seconds:
            break
    scorer = ctcbeam.Scorer(alpha=0.75, beta=1.85, prior=[0.0] * LETTERS)
    return ctcbeam.decode(frames.numpy(), scorer)


model = torch.nn.Linear(LETTERS, LETTERS)
train(model)
test(model)
