"""Real text that every machine has: the source of Python's standard library, as bytes."""

import os
import sys
import sysconfig
import time
from pathlib import Path

import torch

CONTEXT = 128
DEADLINE = time.monotonic() + 60 * float(os.environ.get("MINUTES", "40"))


class Passages(torch.utils.data.Dataset):
    def __init__(self, split: str, count: int) -> None:
        files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        text = b"".join(each.read_bytes() for each in (files[:20] if split == "validation" else files[20:]))
        self.text, self.count = torch.frombuffer(bytearray(text), dtype=torch.uint8), count
        print(f"{split}: {len(text):,} bytes", file=sys.stderr)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> torch.Tensor:
        start = index * 7919 % (len(self.text) - CONTEXT - 1)
        return self.text[start : start + CONTEXT + 1].long()


class ByteModel(torch.nn.Module):
    def __init__(self, width: int = 96) -> None:
        super().__init__()
        self.bytes, self.places = torch.nn.Embedding(256, width), torch.nn.Embedding(CONTEXT, width)
        layer = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0.0, batch_first=True)
        self.layers, self.head = torch.nn.TransformerEncoder(layer, 2), torch.nn.Linear(width, 256)
        self.register_buffer("mask", torch.nn.Transformer.generate_square_subsequent_mask(CONTEXT))

    def forward(self, passage: torch.Tensor) -> torch.Tensor:
        hidden = self.layers(self.bytes(passage[:, :-1]) + self.places.weight, self.mask, is_causal=True)
        return torch.nn.functional.cross_entropy(self.head(hidden).transpose(1, 2), passage[:, 1:])


def time_is_up() -> bool:
    return time.monotonic() > DEADLINE
