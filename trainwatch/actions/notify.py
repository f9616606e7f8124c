"""Checks a --notify URL, and sends notifications to it."""

import importlib.util
import json
import os
import re
import sys
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from trainwatch.actions.child import run_bounded
from trainwatch.model.errors import TrainwatchError

CHECK_WITHIN_S = 30.0  # Importing apprise can be slow on a network file system.
_WILL_NOT_WORK = 2  # This is the exit status from notify_worker.py, which only its own process imports.
_MAX_REASON_CHARS = 200
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]{0,19})://\S+")


class Failure(NamedTuple):
    """Says why a notification was not delivered."""

    why: str
    is_temporary: bool = False  # It is true if another try may succeed.


def shown(url: str) -> str:
    """Returns the URL as it may be printed: only its scheme. Any other part may be the secret, even the host."""
    match = _SCHEME.match(url)
    return f"{match[1]}://..." if match else "its value"


def check(url: str) -> None:
    """Raises TrainwatchError if the URL cannot work. It does not use the network."""
    problem = f"cannot notify {shown(url)}"
    if not _SCHEME.fullmatch(url):
        hint = "Use one such as https://HOST/PATH, ntfy://TOPIC or mailto://USER:PASSWORD@DOMAIN, with no spaces"
        raise TrainwatchError("--notify needs a URL", hint)
    if url.lower().startswith(("http://", "https://")):
        if not _is_valid_http_url(url):
            hint = "Check the URL, and percent-encode characters that are not ASCII"
            raise TrainwatchError(f"{problem}: its host or port is not valid", hint)
    elif importlib.util.find_spec("apprise") is None:
        raise TrainwatchError(
            f"{problem}: this kind of URL needs apprise", "In trainwatch's clone, run: pip install '.[notify]'"
        )
    elif failure := send(url, None, CHECK_WITHIN_S):
        raise TrainwatchError(
            f"{problem}: {failure.why}", "Compare the URL with the formats in apprise's documentation"
        )


def _is_valid_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0 and url.isascii()
    except ValueError:
        return False


def send(url: str, message: dict[str, Any] | None, timeout_s: float) -> Failure | None:
    """Delivers the message through notify_worker.py, and returns None on success. With no message it only checks."""
    path = [os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))), *sys.path[1:]]
    code = f"import sys; sys.path += {path!r}; from trainwatch.actions.notify_worker import main; main()"
    request = json.dumps({"url": url, "message": message}).encode()
    try:
        status, why = run_bounded([sys.executable, "-I", "-S", "-c", code], request, timeout_s)
    except OSError as error:
        return Failure(error.strerror or "no process could be started", is_temporary=True)
    if status == 0:
        return None
    return Failure(why[-_MAX_REASON_CHARS:] or "it did not answer in time", is_temporary=status != _WILL_NOT_WORK)
