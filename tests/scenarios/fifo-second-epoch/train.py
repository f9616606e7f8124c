import sys
import time

from torch.utils.data import DataLoader
from tqdm import tqdm

from net import Classifier
from stream import Records

if __name__ == "__main__":
    loader = DataLoader(Records(sys.argv[1]), batch_size=16, num_workers=1,
                        multiprocessing_context="spawn", persistent_workers=True)
    model = Classifier()
    for epoch in range(10):
        for x, y in tqdm(loader, desc=f"Epoch {epoch}"):
            model.fit_batch(x, y)
            time.sleep(0.1)
