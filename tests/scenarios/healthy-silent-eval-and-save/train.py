import gzip
import os
import time

import torch

import card
import net


@torch.no_grad()
def measure(model, batches=75):
    correct = 0.0
    for _ in range(batches):
        inputs, labels = net.batch()
        correct += (model(inputs).argmax(1) == labels).float().mean().item()
        card.synchronize(0.06)
    return 100 * correct / batches


def write_state(model, path):
    with gzip.open(path + ".tmp", "wb") as file:
        torch.save(model.state_dict(), file)
        for _ in range(20):
            ends = time.monotonic() + 0.15
            file.write(torch.randn(100_000).numpy().tobytes())
            time.sleep(max(0, ends - time.monotonic()))
    os.replace(path + ".tmp", path)


def main():
    model = net.build()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    for epoch in range(2):
        for step in range(100):
            began = time.monotonic()
            loss = net.update(model, optimizer, *net.batch())
            card.synchronize()
            if step % 10 == 0:
                print(f"Epoch: [{epoch}][{step:3d}/100]\tTime {time.monotonic() - began:6.3f}\tLoss {loss:.4e}", flush=True)
        accuracy = measure(model)
        write_state(model, "last.pt.gz")
        print(f" * Acc@1 {accuracy:.3f}", flush=True)


if __name__ == "__main__":
    main()
