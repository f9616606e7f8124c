import json
import random

import torch

TRANSFER_BYTES = {171: 900}


def fetch(block):
    rng = random.Random(block)
    text = json.dumps([[round(rng.gauss(0, 1), 3) for _ in range(16)] for _ in range(32)])
    return text[:TRANSFER_BYTES.get(block)]


def load_block(block):
    rows = torch.tensor(json.loads(fetch(block)))
    return rows, (rows[:, 0] > rows[:, 1]).long()
