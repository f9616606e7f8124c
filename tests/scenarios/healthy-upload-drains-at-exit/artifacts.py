import os
import queue
import socket
import threading
import time


def receive(listener):
    """A local stand-in for the artifact store."""
    client, _ = listener.accept()
    while client.recv(1 << 16):
        pass


class Uploader(threading.Thread):
    def __init__(self):
        super().__init__(name="uploader")
        listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=receive, args=(listener,), daemon=True).start()
        self.link = socket.create_connection(listener.getsockname())
        self.pending = queue.Queue()

    def run(self):
        for path in iter(self.pending.get, None):
            with open(path, "rb") as source:
                while block := source.read(1 << 15):
                    self.link.sendall(block)
                    time.sleep(0.08)
            os.remove(path)
