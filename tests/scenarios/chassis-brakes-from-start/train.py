import torch

import card
import net


def main():
    model = net.build()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    for _ in range(72):
        loss = net.update(model, optimizer, *net.batch())
        card.synchronize()
    torch.save(model.state_dict(), "adapter.pt")
    print(f"final loss {loss:.4f}")


if __name__ == "__main__":
    main()
