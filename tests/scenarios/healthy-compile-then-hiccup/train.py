import torch

import card
import kernels
import net

STEPS = 210


def main():
    model = net.build()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    card.upload()
    print("compiling the model...", flush=True)
    model = kernels.compile_model(model)
    for step in range(1, STEPS + 1):
        loss = net.update(model, optimizer, *net.batch())
        card.synchronize()
        print(f"step:{step}/{STEPS} train_loss:{loss:.4f}", flush=True)


if __name__ == "__main__":
    main()
