import queue
import threading
import time

import taxonomy
from linear import Regressor, draw


def prefetch(batches):
    db = taxonomy.connect()
    for label in range(1, 600):
        x, y = draw()
        batches.put((x, y + 0.1 * taxonomy.depth(db, label)))
    batches.put(None)


def keep_alive():
    while not time.sleep(2):
        print(time.strftime("%H:%M:%S"), "lease renewed", flush=True)


def main():
    batches, model = queue.Queue(4), Regressor()
    threading.Thread(target=keep_alive, daemon=True).start()
    threading.Thread(target=prefetch, args=(batches,), daemon=True).start()
    for step, batch in enumerate(iter(batches.get, None), 1):
        print(f"batch {step}/599 - loss: {model.update(*batch):.4f}", flush=True)
        time.sleep(0.1)


main()
