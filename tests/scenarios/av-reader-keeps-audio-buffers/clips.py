import ctypes
import os

import torch
from torch.utils.data import Dataset

lib = ctypes.CDLL(os.path.abspath("libavreader.so"))
lib.av_open.restype = ctypes.c_void_p
lib.av_read.argtypes = [ctypes.c_void_p, ctypes.c_void_p]
lib.av_close.argtypes = [ctypes.c_void_p]


class Clips(Dataset):
    def __init__(self, count, with_audio):
        self.count, self.with_audio = count, with_audio

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        features = torch.empty(256)
        reader = lib.av_open(index, self.with_audio)
        lib.av_read(reader, features.data_ptr())
        lib.av_close(reader)
        return features, features[:6].argmax()
