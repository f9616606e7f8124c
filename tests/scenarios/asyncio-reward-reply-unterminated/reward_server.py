"""A local stand-in for the reward service."""
import socket
import threading


def serve(listener):
    client, _ = listener.accept()
    for line in client.makefile():
        text = line.strip()
        client.sendall(f"{len(set(text)) / len(text)}\n".encode() if text else b"0.0")


def start():
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve, args=(listener,), daemon=True).start()
    return listener.getsockname()
