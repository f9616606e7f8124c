import time

from batches import forever, read
from net import Classifier

model = Classifier()
stream = forever(read(50))
for step in range(2000):
    model.fit_batch(*next(stream))
    time.sleep(0.1)
