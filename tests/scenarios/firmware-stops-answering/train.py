import time

import torch

import card
import net


def main():
    model = net.build()
    optimizer = torch.optim.AdamW(model.parameters(), lr=6e-4)
    for iteration in range(5000):
        began = time.monotonic()
        loss = net.update(model, optimizer, *net.batch())
        card.synchronize()
        print(f"iter {iteration}: loss {loss:.4f}, time {(time.monotonic() - began) * 1000:.2f}ms", flush=True)


if __name__ == "__main__":
    main()
