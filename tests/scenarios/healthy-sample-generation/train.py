import time

import torch
from torch import nn
from tqdm import trange

embed, cell, head = nn.Embedding(64, 32), nn.GRUCell(32, 32), nn.Linear(32, 64)
optimizer = torch.optim.AdamW(nn.ModuleList([embed, cell, head]).parameters())


@torch.inference_mode()
def generate(max_new_tokens):
    tokens, state = [1], None
    while len(tokens) < max_new_tokens:
        state = cell(embed(torch.tensor(tokens[-1:])), state)
        tokens.append(torch.multinomial(head(state).softmax(-1), 1).item())
        time.sleep(0.04)
    return tokens


for epoch, steps in enumerate((45, 20)):
    if epoch:
        print("sample:", generate(270)[:12], flush=True)
    for _ in trange(steps, desc=f"epoch {epoch}"):
        x = torch.randint(63, (32,))
        loss = nn.functional.cross_entropy(head(cell(embed(x))), x + 1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        time.sleep(0.1)
