import time

from torch.utils.data import DataLoader
from tqdm import tqdm

from data import Mixture
from net import Classifier

model = Classifier()
for x, y in tqdm(DataLoader(Mixture(), batch_size=8, num_workers=2)):
    model.fit_batch(x, y)
    time.sleep(0.1)
