import time

from torch.utils.data import DataLoader
from tqdm import tqdm

from data import Rows, prepare
from net import Classifier

model = Classifier()
for x, y in (bar := tqdm(DataLoader(Rows(prepare(800)), batch_size=4, num_workers=2))):
    bar.set_description(f"loss {model.fit_batch(x, y):.3f}")
    time.sleep(0.1)
