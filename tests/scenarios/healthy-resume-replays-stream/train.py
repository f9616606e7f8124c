import argparse
import os
import random
import time
import zlib

import torch
from torch import nn
from tqdm import tqdm

VOCAB, BATCH = 512, 32
READ_SECONDS, STEP_SECONDS = 0.075, 0.1


def write_corpus(path):
    rng = random.Random(0)
    with open(path, "w") as out:
        for _ in range(200 * BATCH):
            first = rng.randrange(300)
            print(*(f"word{(first + 7 * n) % 300}" for n in range(48)), file=out)


def batches(path):
    with open(path) as corpus:
        while True:
            ready = time.monotonic() + READ_SECONDS
            lines = [corpus.readline() for _ in range(BATCH)]
            if not lines[-1]:
                return
            ids = torch.tensor([[zlib.crc32(word.encode()) % VOCAB for word in line.split()] for line in lines])
            time.sleep(max(0.0, ready - time.monotonic()))
            yield ids


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--max-steps", type=int, required=True)
    parser.add_argument("--resume")
    args = parser.parse_args()
    if not os.path.exists("corpus.txt"):
        write_corpus("corpus.txt")

    model = nn.Sequential(nn.Embedding(VOCAB, 32), nn.Linear(32, VOCAB))
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    done = 0
    if args.resume:
        state = torch.load(args.resume)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]
        print(f"Picking up {args.resume} at global step {done}", flush=True)

    bar = tqdm(total=args.max_steps, initial=done)
    step_ends = time.monotonic() + STEP_SECONDS
    for index, ids in enumerate(batches("corpus.txt")):
        if index < done:
            continue
        loss = nn.functional.cross_entropy(model(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
        bar.update()
        time.sleep(max(0.0, step_ends - time.monotonic()))
        step_ends = time.monotonic() + STEP_SECONDS
        if index + 1 == args.max_steps:
            break
    bar.close()
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": args.max_steps}
    torch.save(state, f"checkpoint-{args.max_steps}.pt")


if __name__ == "__main__":
    main()
