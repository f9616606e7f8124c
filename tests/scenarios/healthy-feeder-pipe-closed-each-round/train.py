import copy
import multiprocessing as mp
import time
import traceback

import numpy as np
import torch
from torch import nn

WIDTH, CLASSES, BATCH = 256, 10, 256
ROUNDS, LOCAL_STEPS = 6, 40
STEP_SECONDS = 0.1
CENTRES = np.random.default_rng(0).standard_normal((CLASSES, WIDTH), dtype=np.float32)


def feed(reader, writer, client):
    reader.close()
    rng = np.random.default_rng(client)
    try:
        while True:
            labels = rng.integers(CLASSES, size=BATCH)
            writer.send((CENTRES[labels] + 6 * rng.standard_normal((BATCH, WIDTH), dtype=np.float32), labels))
    except OSError:
        traceback.print_exc()


def train_client(model, client):
    reader, writer = mp.Pipe(duplex=False)
    feeder = mp.Process(target=feed, args=(reader, writer, client))
    feeder.start()
    writer.close()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(1, LOCAL_STEPS + 1):
        ends = time.monotonic() + STEP_SECONDS
        inputs, labels = map(torch.from_numpy, reader.recv())
        loss = nn.functional.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"Round {client}, local step {step}/{LOCAL_STEPS}: loss={loss.item():.4f}", flush=True)
        time.sleep(max(0.0, ends - time.monotonic()))
    reader.close()
    feeder.join()
    return model


def main():
    server = nn.Sequential(nn.Linear(WIDTH, 64), nn.ReLU(), nn.Linear(64, CLASSES))
    for client in range(1, ROUNDS + 1):
        local = train_client(copy.deepcopy(server), client)
        with torch.no_grad():
            for ours, theirs in zip(server.parameters(), local.parameters()):
                ours.lerp_(theirs, 0.8)
    torch.save(server.state_dict(), "global.pt")


if __name__ == "__main__":
    main()
