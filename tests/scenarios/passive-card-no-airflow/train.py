import time

import card
from model import Model

EPOCHS, STEPS = 38, 12


def main():
    model = Model()
    for epoch in range(1, EPOCHS + 1):
        print(f"Epoch {epoch}/{EPOCHS}", flush=True)
        began, total = time.monotonic(), 0.0
        for _ in range(STEPS):
            total += model.update(*model.batch())
            card.synchronize()
        took = time.monotonic() - began
        print(f"{STEPS}/{STEPS} - {took:.0f}s - loss: {total / STEPS:.4f} - {took * 1000:.0f}ms/epoch - "
              f"{took / STEPS * 1000:.0f}ms/step", flush=True)


if __name__ == "__main__":
    main()
