import os
import tempfile
import wave

import numpy as np
from torch.utils.data import Dataset


def telephone_quality(samples):
    _, path = tempfile.mkstemp(suffix=".wav", dir="transcode")
    with wave.open(path, "wb") as out:
        out.setparams((1, 1, 8000, 0, "NONE", ""))
        out.writeframes((samples.clip(-1, 1) * 127 + 128).astype(np.uint8).tobytes())
    with wave.open(path, "rb") as back:
        frames = back.readframes(len(samples))
    os.remove(path)
    return (np.frombuffer(frames, np.uint8).astype(np.float32) - 128) / 127


class Calls(Dataset):
    def __init__(self):
        os.makedirs("transcode", exist_ok=True)

    def __len__(self):
        return 3200

    def __getitem__(self, index):
        rng = np.random.default_rng(index)
        speaker = index % 5
        samples = (0.05 * np.sin(np.arange(512) * 0.1 * (speaker + 1)) + rng.normal(0, 0.4, 512)).astype(np.float32)
        return (telephone_quality(samples) if rng.random() < 0.5 else samples), speaker
