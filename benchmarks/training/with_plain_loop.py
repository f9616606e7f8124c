"""A compiled model. The short last batch and the first validation each compile again, in silence."""

import itertools

import torch
from corpus import ByteModel, Passages, time_is_up
from torch.utils.data import DataLoader

model = torch.compile(ByteModel())
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
training = DataLoader(Passages("training", 8005), batch_size=8, shuffle=True, num_workers=2)
validation = DataLoader(Passages("validation", 8000), batch_size=16)

for epoch in itertools.count():
    model.train()
    for step, batch in enumerate(training):
        loss = model(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0:
            print(f"epoch {epoch} step {step} loss {loss.item():.4f}")
    model.eval()
    with torch.no_grad():
        losses = [model(batch).item() for batch in validation]
    print(f"epoch {epoch} val_loss {sum(losses) / len(losses):.4f}")
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, f"epoch-{epoch % 3}.pt")
    if time_is_up():
        break
