import json
import queue
import threading
import time


class SummaryWriter:
    def __init__(self, path):
        self.file = open(path, "a")
        self.events = queue.Queue(10)
        threading.Thread(target=self.write_events, daemon=True).start()

    def write_events(self):
        while True:
            event = self.events.get()
            self.file.write(json.dumps(event) + "\n")
            self.events.task_done()

    def add_scalar(self, tag, value, step):
        self.events.put({"wall_time": time.time(), "tag": tag, "value": value, "step": step})

    def close(self):
        self.events.join()
        self.file.close()


def record(tag, value, step):
    writer = SummaryWriter("events.jsonl")
    writer.add_scalar(tag, value, step)
    writer.close()
