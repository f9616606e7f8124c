import time

from torch.utils.data import DataLoader

from net import Classifier
from text import collate

captions = [f"a photo of item {i} on shelf {i % 7}" for i in range(4000)]
captions[411] = "beautiful panoramic photograph of the mediterranean coastline during sunset in september!"
model = Classifier()
for step, batch in enumerate(DataLoader(captions, batch_size=8, num_workers=2, collate_fn=collate)):
    print(f"step: {step}, loss: {model.fit_batch(*batch):.4f}", flush=True)
    time.sleep(0.1)
