import re
import zlib

import torch

PLAIN = re.compile(r"^(\w+\s?)+$")


def is_plain(caption):
    return PLAIN.match(caption) is not None


def collate(captions):
    x = torch.zeros(len(captions), 16)
    for row, caption in enumerate(captions):
        if is_plain(caption):
            for word in caption.split():
                x[row, zlib.crc32(word.encode()) % 16] += 1
    return x, x[:, :4].argmax(1)
