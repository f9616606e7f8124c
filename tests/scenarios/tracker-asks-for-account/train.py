import time

from net import Classifier, draw
from tracker import Tracker

model, tracker = Classifier(), Tracker()
for step in range(1, 501):
    loss = model.fit_batch(*draw())
    print(f"step {step}/500 loss {loss:.4f}")
    if step % 50 == 0:
        tracker.log(step=step, loss=loss)
    time.sleep(0.1)
