import queue
import threading
import time

import numpy as np

RATE = 16000
CORPORA = [(16000, 140), (44100, 66)]


def resample(clips, rate):
    ends = time.monotonic() + 0.28
    source = np.arange(clips.shape[1]) / rate
    target = np.arange(0, source[-1], 1 / RATE)
    kernel = np.sinc(np.linspace(-8, 8, 257))
    while True:
        out = [np.interp(target, source, np.convolve(clip, kernel / kernel.sum(), "same")) for clip in clips]
        if time.monotonic() > ends:
            return np.array(out)


def read(batches):
    rng = np.random.default_rng(0)
    for rate, count in CORPORA:
        for _ in range(count):
            clips = rng.normal(size=(8, rate // 4))
            if rate != RATE:
                clips = resample(clips, rate)
            batches.put(clips[:, :3072].reshape(-1, 24))
    batches.put(None)


def load_batches():
    batches = queue.Queue(4)
    threading.Thread(target=read, args=(batches,), daemon=True).start()
    while (frames := batches.get()) is not None:
        yield frames
