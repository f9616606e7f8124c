import torch

import card
import net
import retrieval


def main():
    model = net.build()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for epoch in range(1, 4):
        for step in range(1, 43):
            loss = net.update(model, optimizer, *net.batch())
            card.synchronize()
            if step % 3 == 0:
                print(f"Epoch [{epoch}/3], Step [{step}/42], Loss: {loss:.4f}", flush=True)
    print(f"mAP: {retrieval.evaluate():.4f}")


if __name__ == "__main__":
    main()
