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
from typing import Any

MAY_WORK_LATER, WILL_NOT_WORK = 1, 2


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """It would turn the POST into a GET, and look like a success."""

    def redirect_request(self, *_: object) -> None:
        return None


def main() -> None:
    order = json.load(sys.stdin)
    report = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # a library's own words may hold the secret
    os.dup2(1, 2)
    try:
        deliver = _post if order["url"].lower().startswith(("http://", "https://")) else _through_apprise
        status, why = deliver(order["url"], order["message"])
    except Exception as error:
        status, why = MAY_WORK_LATER, type(error).__name__
    os.write(report, why.encode())
    os._exit(status)


def _post(url: str, message: dict[str, Any]) -> tuple[int, str]:
    parts, headers = urllib.parse.urlsplit(url), {"Content-Type": "application/json", "User-Agent": "trainwatch"}
    login, _, place = parts.netloc.rpartition("@")
    if login:
        headers["Authorization"] = "Basic " + base64.b64encode(urllib.parse.unquote_to_bytes(login)).decode()
    request = urllib.request.Request(parts._replace(netloc=place).geturl(), json.dumps(message).encode(), headers)
    try:
        urllib.request.build_opener(_NoRedirect).open(request).close()
    except urllib.error.HTTPError as error:
        return MAY_WORK_LATER if error.code >= 500 or error.code in (408, 429) else WILL_NOT_WORK, f"HTTP {error.code}"
    except urllib.error.URLError as error:
        is_certificate = type(error.reason).__name__.startswith("SSL")
        why = getattr(error.reason, "strerror", None) or "no connection"
        return MAY_WORK_LATER, "TLS failed" if is_certificate else why
    return 0, ""


def _through_apprise(url: str, message: dict[str, Any] | None) -> tuple[int, str]:
    import apprise

    services = apprise.Apprise()
    if not services.add(url):
        return WILL_NOT_WORK, "apprise does not understand it"
    if message is None:
        return 0, ""
    is_bad_news = message["event"] in ("opened", "gave_up")
    kind = apprise.NotifyType.FAILURE if is_bad_news else apprise.NotifyType.INFO
    sent = services.notify(message["body"], message["title"], kind, body_format=apprise.NotifyFormat.TEXT)
    return (0, "") if sent else (MAY_WORK_LATER, "the service refused it, or could not be reached")
