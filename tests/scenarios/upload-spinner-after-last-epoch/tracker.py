import atexit
import itertools
import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor


class Run:
    def __init__(self, store):
        os.makedirs(store, exist_ok=True)
        self.store = store
        self.announced = 0
        self.sizes, self.uploaded = {}, {}
        self.pool = ThreadPoolExecutor(1)
        atexit.register(self.finish)

    def save(self, path):
        self.announced += 1
        self.sizes[path] = os.path.getsize(path)
        self.pool.submit(self.upload, path)

    def upload(self, path):
        self.uploaded[path] = os.path.getsize(shutil.copy(path, self.store))

    def finish(self):
        spinner = itertools.cycle("-\\|/")
        while len(self.uploaded) < self.announced:
            done, total = sum(self.uploaded.values()) / 1e6, sum(self.sizes.values()) / 1e6
            print(f"tracker: {next(spinner)} {done:.3f} MB of {total:.3f} MB uploaded", file=sys.stderr, flush=True)
            time.sleep(0.5)
        print("tracker: run synced", file=sys.stderr)
