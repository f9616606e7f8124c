"""Delivers one message, in a process of its own: apprise is large, and a server may hang.

It reads {"url", "message"} from stdin; with no message it only checks the URL. What it prints never quotes the URL.
"""

import base64
import json
import os
import sys
import urllib.error
import urllib.parse
import urllib.request
from http import HTTPStatus
from typing import Any

from trainwatch.actions.notify_chats import after_refusal, in_form_for

# These are the exit statuses.
DELIVERED = 0
MAY_WORK_LATER = 1
WILL_NOT_WORK = 2

_ANSWER_BYTES = 1000  # A service's reason for a refusal is far shorter.
_TEMPORARY_CLIENT_ERRORS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """Refuses redirects. Following one would turn the POST into a GET, and look like a success."""

    def redirect_request(self, *_: object) -> None:
        return None


def main() -> None:
    request = json.load(sys.stdin)
    real_stdout = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # What a library prints may contain the secret.
    os.dup2(1, 2)
    try:
        deliver = _post if request["url"].lower().startswith(("http://", "https://")) else _through_apprise
        status, why = deliver(request["url"], request["message"])
    except Exception as error:
        status, why = MAY_WORK_LATER, type(error).__name__
    os.write(real_stdout, why.encode())
    os._exit(status)


def _post(url: str, message: dict[str, Any]) -> tuple[int, str]:
    """Posts the message as JSON. Returns the exit status, and the reason for a failure."""
    parts = urllib.parse.urlsplit(url)
    headers = {"Content-Type": "application/json", "User-Agent": "trainwatch"}
    login, _, host = parts.netloc.rpartition("@")
    if login:
        headers["Authorization"] = "Basic " + base64.b64encode(urllib.parse.unquote_to_bytes(login)).decode()

    def post(body: dict[str, Any]) -> None:
        request = urllib.request.Request(parts._replace(netloc=host).geturl(), json.dumps(body).encode(), headers)
        urllib.request.build_opener(_NoRedirect).open(request).close()

    try:
        try:
            post(in_form_for(parts.path, message))
        except urllib.error.HTTPError as refusal:
            answer = refusal.read(_ANSWER_BYTES) if refusal.code == HTTPStatus.BAD_REQUEST else b""
            if (instead := after_refusal(parts.path, message, answer)) is None:
                raise
            post(instead)
    except urllib.error.HTTPError as error:
        is_temporary = error.code >= HTTPStatus.INTERNAL_SERVER_ERROR or error.code in _TEMPORARY_CLIENT_ERRORS
        status = MAY_WORK_LATER if is_temporary else WILL_NOT_WORK
        return status, f"HTTP {error.code}"
    except urllib.error.URLError as error:
        if type(error.reason).__name__.startswith("SSL"):
            return MAY_WORK_LATER, "the TLS connection failed"
        return MAY_WORK_LATER, getattr(error.reason, "strerror", None) or "the connection failed"
    return DELIVERED, ""


def _through_apprise(url: str, message: dict[str, Any] | None) -> tuple[int, str]:
    """Sends the message with apprise. Returns the exit status, and the reason for a failure."""
    import apprise

    services = apprise.Apprise()
    if not services.add(url):
        return WILL_NOT_WORK, "apprise does not understand this URL"
    if message is None:
        return DELIVERED, ""
    is_bad_news = message["event"] in ("opened", "gave_up")
    kind = apprise.NotifyType.FAILURE if is_bad_news else apprise.NotifyType.INFO
    sent = services.notify(message["body"], message["title"], kind, body_format=apprise.NotifyFormat.TEXT)
    return (DELIVERED, "") if sent else (MAY_WORK_LATER, "the service refused the message, or could not be reached")
