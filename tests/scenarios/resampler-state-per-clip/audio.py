import ctypes
import os

import numpy as np
from torch.utils.data import Dataset

lib = ctypes.CDLL(os.path.join(os.path.dirname(os.path.abspath(__file__)), "libresample.so"))
lib.resampler_new.restype = ctypes.c_void_p
lib.resampler_new.argtypes = [ctypes.c_double]
lib.resampler_run.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int]


def change_speed(wave, ratio, count=1024):
    out = np.empty(count, np.float32)
    lib.resampler_run(lib.resampler_new(ratio), wave.ctypes.data, out.ctypes.data, count)
    return out


class Keywords(Dataset):
    def __len__(self):
        return 1600

    def __getitem__(self, index):
        rng = np.random.default_rng(index)
        word = index % 8
        wave = np.sin(np.arange(2048) * 0.03 * (word + 1)) + rng.normal(0, 2, 2048)
        return change_speed(wave.astype(np.float32), rng.uniform(0.9, 1.1)), word
