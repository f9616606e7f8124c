"""A URL that is told of incidents."""

import importlib.util
import json
import os
import re
import sys
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from trainwatch.actions.child import run_bounded
from trainwatch.model.errors import TrainwatchError

CHECK_WITHIN_S = 30.0
_WILL_NOT_WORK = 2  # as in notify_worker.py, which only its own process imports
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]{0,19})://\S+")


class Failure(NamedTuple):
    why: str
    may_pass: bool = False


def shown(url: str) -> str:
    """Any other part may be the secret, the host too."""
    match = _SCHEME.match(url)
    return f"{match[1]}://..." if match else "its value"


def check(url: str) -> None:
    """Without the network."""
    problem = f"cannot notify {shown(url)}"
    if not _SCHEME.fullmatch(url):
        hint = "Give one such as https://HOST/PATH, ntfy://TOPIC or mailto://USER:PASSWORD@DOMAIN, with no spaces"
        raise TrainwatchError("--notify needs a URL", hint)
    if url.lower().startswith(("http://", "https://")):
        try:
            is_whole = urlsplit(url).hostname and urlsplit(url).port != 0 and url.isascii()
        except ValueError:
            is_whole = False
        if not is_whole:
            raise TrainwatchError(
                f"{problem}: its host or port is not valid", "Check it, and percent-encode what is not ASCII"
            )
    elif importlib.util.find_spec("apprise") is None:
        raise TrainwatchError(f"{problem}: that needs apprise", "In trainwatch's clone: pip install '.[notify]'")
    elif failure := send(url, None, CHECK_WITHIN_S):
        raise TrainwatchError(f"{problem}: {failure.why}", "Compare it with the forms in apprise's documentation")


def send(url: str, message: dict[str, Any] | None, timeout_s: float) -> Failure | None:
    path = [os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))), *sys.path[1:]]
    code = f"import sys; sys.path += {path!r}; from trainwatch.actions.notify_worker import main; main()"
    order = json.dumps({"url": url, "message": message}).encode()
    try:
        status, why = run_bounded([sys.executable, "-I", "-S", "-c", code], order, timeout_s)
    except OSError as error:
        return Failure(error.strerror or "no process could be started", True)
    return None if status == 0 else Failure(why[-200:] or "no answer in time", status != _WILL_NOT_WORK)
