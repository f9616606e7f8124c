import json
import socket
from pathlib import Path


class Run:
    def __init__(self, port_file):
        self.connection = socket.create_connection(("127.0.0.1", int(Path(port_file).read_text())))
        self.replies = self.connection.makefile()

    def post(self, **event):
        self.connection.sendall(json.dumps(event).encode() + b"\n")
        return self.replies.readline().strip() == "ok"

    def log_scalar(self, name, value, step):
        self.post(type="scalar", name=name, value=value, step=step)

    def log_artifact(self, path):
        self.post(type="artifact", path=path, size=Path(path).stat().st_size)
