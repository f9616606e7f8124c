import queue
import threading


class Background:
    def __init__(self, make_batch, threads=8, depth=4):
        self.ready = queue.Queue(depth)
        for _ in range(threads):
            threading.Thread(target=self._prefetch, args=(make_batch,), daemon=True).start()

    def _prefetch(self, make_batch):
        while True:
            self.ready.put(make_batch())

    def __iter__(self):
        return self

    def __next__(self):
        return self.ready.get()
