"""Plays the hosted tracking service, on a loopback port."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    received = 0

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        Handler.received += 1
        self.send_response(200 if Handler.received <= 4 else 504)
        self.end_headers()

    def log_message(self, *args):
        pass


def start():
    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port
