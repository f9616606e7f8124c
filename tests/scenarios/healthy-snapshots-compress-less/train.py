import json
import os
import threading
import time
import zlib

import torch
from torch import nn

ROWS, WIDTH, BATCH = 40_000, 64, 1024
STEPS, SAVE_EVERY = 250, 50
STEP_SECONDS = 0.1


class Saver:
    """Writes in the background, and keeps the newest optimizer state in memory for a quick rollback."""

    def __init__(self):
        self.thread, self.rollback = None, None

    def save(self, weights, moments):
        self.wait()
        staged = {name: tensor.clone() for name, tensor in weights.items()}
        self.thread = threading.Thread(target=self.write, args=(staged, moments.clone()))
        self.thread.start()

    def write(self, staged, moments):
        with open("state.tmp", "wb") as out:
            for tensor in staged.values():
                for piece in tensor.chunk(20):
                    out.write(piece.half().numpy())
                    time.sleep(0.03)
        self.rollback = zlib.compress(moments.numpy(), 1)
        os.replace("state.tmp", "state.bin")

    def wait(self):
        if self.thread:
            self.thread.join()


def main():
    torch.manual_seed(0)
    frozen = torch.randn(ROWS, 12 * WIDTH)
    table = nn.Embedding(ROWS, WIDTH, sparse=True)
    optimizer = torch.optim.Adagrad(table.parameters(), lr=0.3)
    torch.sparse.check_sparse_tensor_invariants.disable()
    saver = Saver()

    with open("metrics.jsonl", "w", buffering=1) as metrics:
        for step in range(1, STEPS + 1):
            ends = time.monotonic() + STEP_SECONDS
            rows = torch.randint(ROWS, (BATCH,))
            loss = nn.functional.mse_loss(table(rows), frozen[rows, :WIDTH])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(json.dumps({"step": step, "loss": round(loss.item(), 5)}), file=metrics)
            if step % SAVE_EVERY == 0:
                saver.save({"frozen": frozen, "table": table.weight.detach()}, optimizer.state[table.weight]["sum"])
            time.sleep(max(0.0, ends - time.monotonic()))
    saver.wait()


if __name__ == "__main__":
    main()
