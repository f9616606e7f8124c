import json
import socket
import sys
from pathlib import Path


def serve(port_file):
    listener = socket.create_server(("127.0.0.1", 0))
    Path(port_file).write_text(str(listener.getsockname()[1]))
    while True:
        connection, _ = listener.accept()
        with connection, open("events.jsonl", "a") as events:
            for line in connection.makefile():
                if json.loads(line)["type"] == "scalar":
                    events.write(line)
                    connection.sendall(b"ok\n")


if __name__ == "__main__":
    serve(sys.argv[1])
