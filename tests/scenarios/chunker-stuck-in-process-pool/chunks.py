import zlib

import numpy as np


def embed_chunks(text, size=60, overlap=10):
    counts, start = np.zeros(16), 0
    while start + size < len(text):
        end = text.rfind(" ", start, start + size)
        counts[zlib.crc32(text[start:end].encode()) % 16] += 1
        start = end - overlap
    return counts / max(counts.sum(), 1)
