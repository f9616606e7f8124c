import json
import resource
import threading
import time


class Tracker:
    def __init__(self):
        self.mode = None
        threading.Thread(target=self._system_metrics, daemon=True).start()

    def _system_metrics(self):
        for sample in range(1, 100000):
            time.sleep(1.5)
            print(f"tracker: sample {sample}, peak rss {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")

    def _login(self):
        print("tracker: (1) Create an account\ntracker: (2) Use an existing account\ntracker: (3) Stay offline")
        self.mode = input("tracker: Enter your choice: ")

    def log(self, **metrics):
        if self.mode is None:
            self._login()
        with open("metrics.jsonl", "a") as out:
            print(json.dumps(metrics), file=out)
