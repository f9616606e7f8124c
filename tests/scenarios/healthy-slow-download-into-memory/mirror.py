"""A local stand-in for the data mirror. Prints its port."""
import random
import time
from http.server import BaseHTTPRequestHandler, HTTPServer


class Shards(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", str(110 * 32768))
        self.end_headers()
        for block in range(110):
            self.wfile.write(random.randbytes(32768))
            time.sleep(0.1)

    def log_message(self, *args):
        pass


server = HTTPServer(("127.0.0.1", 0), Shards)
print(server.server_port, flush=True)
server.handle_request()
