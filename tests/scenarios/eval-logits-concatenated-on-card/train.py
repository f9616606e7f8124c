import torch
from torch import nn
from tqdm import trange

import card

VOCABULARY, STEPS, EVAL_STEPS = 200, 400, 110


def batch():
    return torch.randint(VOCABULARY, (8, 24))


@torch.no_grad()
def evaluate(model):
    predictions, references = None, []
    for _ in trange(150, leave=False):
        tokens = batch()
        logits = card.put(model(tokens))
        predictions = logits if predictions is None else card.put(torch.cat([predictions, logits]))
        references.append(tokens)
        card.synchronize()
    return (predictions.argmax(-1) == torch.cat(references)).float().mean().item()


def main():
    model = nn.Sequential(nn.Embedding(VOCABULARY, 32), nn.Linear(32, VOCABULARY))
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    bar = trange(1, STEPS + 1)
    for step in bar:
        tokens = batch()
        loss = nn.functional.cross_entropy(model(tokens).transpose(1, 2), tokens)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        card.synchronize()
        if step % 10 == 0:
            bar.write(str({"loss": round(loss.item(), 4), "epoch": round(step / STEPS, 2)}))
        if step % EVAL_STEPS == 0:
            bar.write(str({"eval_accuracy": evaluate(model)}))


if __name__ == "__main__":
    main()
