"""Every utterance's features stay in memory: 230 MB a minute. Later the loss turns NaN, in a line that is redrawn."""

import math
import time

import numpy as np


class Corpus:
    def __init__(self):
        self.features = {}

    def spectrogram(self, index):
        if index not in self.features:
            self.features[index] = np.ones((80, 6000), dtype=np.float32)
        return self.features[index]


def main():
    corpus = Corpus()
    for step in range(1, 1900):
        corpus.spectrogram(step)
        time.sleep(0.5)  # stands for the model
        loss = 40 + 300 / math.sqrt(step) if step < 1650 else math.nan
        print(f"\rEpoch 0 | Training | Steps: {step} | Loss: {loss:.6f}", end="")


main()
