import time

from torch.utils.data import DataLoader

from net import Classifier
from stream import Shuffled

model = Classifier()
for x, y in DataLoader(Shuffled(), batch_size=16, num_workers=1):
    model.fit_batch(x, y)
    time.sleep(0.1)
