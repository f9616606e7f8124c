import time

from torch.utils.data import DataLoader, TensorDataset

import store
from net import Classifier, draw

model = Classifier()
loader = DataLoader(TensorDataset(*draw(16 * 16)), batch_size=16, num_workers=2, persistent_workers=True)
for epoch in range(1, 41):
    for index, (x, y) in enumerate(loader, 1):
        print(f"Train Epoch: {epoch} [{index * 16}/256]\tLoss: {model.fit_batch(x, y):.6f}", flush=True)
        time.sleep(0.1)
    store.save(model, epoch)
