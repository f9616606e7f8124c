"""Real receivers on loopback."""

import email
import email.policy
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

SECRET = "s3cretT0kenXyz"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Webhook:
    """`answers` are the statuses of its first requests. None never answers."""

    def __init__(self):
        self.answers, self.requests, self.taken = [], [], []
        self.answer_text = b""
        self._closing = threading.Event()
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                webhook.requests.append(self.headers)
                if (status := webhook.answers.pop(0) if webhook.answers else 200) is None:
                    webhook._closing.wait()
                    return
                webhook.taken += [body] * (status == 200)
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(webhook.answer_text)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}/hook/{SECRET}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    @property
    def events(self):
        return [message["event"] for message in self.taken]

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()


class Mailbox:
    def __init__(self):
        self.mails, port = [], free_port()
        self.url = f"mailto://127.0.0.1:{port}?from=watch@example.org&to=me@example.org"
        self._server = Controller(self, hostname="127.0.0.1", port=port)
        self._server.start()

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def close(self):
        self._server.stop()
