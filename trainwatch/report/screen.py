"""Fits text to where it is shown. A file or a pipe gets it as it is, but for the locale's character set."""

import os
import re
import textwrap

NARROWEST = 30

_LABEL = re.compile(r" {2}(?:Why|Not|Next|More|Unseen) +|[\w -]{2,11}: {1,10}(?=\S)| *[-|] | +")
_KIND = re.compile(r"(?m)^(?:trainwatch: )?(?:[A-Z_]{4,}(?=  ))")
_NEVER_WRAPPED = re.compile(r"  More | +\S+:\d+ in |  [ >] +\d+  ")  # a command to copy, and source


def for_screen(text: str, fd: int) -> bytes:
    if _is_ascii_locale():
        text = text.replace("°", "").encode("ascii", errors="backslashreplace").decode()
    if os.isatty(fd):
        text = "".join(_wrapped(line, _width(fd)) for line in text.splitlines())
        if not os.environ.get("NO_COLOR") and os.environ.get("TERM", "dumb") != "dumb":
            text = _KIND.sub("\x1b[1;31m\\g<0>\x1b[0m", text)
    return text.encode(errors="replace")


def _width(fd: int) -> int:
    try:
        return max(NARROWEST, os.get_terminal_size(fd).columns or 10_000)
    except OSError:
        return 10_000


def _wrapped(line: str, width: int) -> str:
    is_notice = line.startswith("trainwatch: ") and not _KIND.match(line)  # it may end in a command to copy
    if len(line) <= width or is_notice or _NEVER_WRAPPED.match(line):
        return f"{line}\n"
    label = _LABEL.match(line)
    indent = " " * (9 if line.startswith("trainwatch: ") else len(label[0]) if label else 2)
    return textwrap.fill(line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False) + "\n"


def _is_ascii_locale() -> bool:
    """Only where one is chosen: a container sets none, and its terminal most often shows UTF-8."""
    chosen = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_CTYPE", "LANG"))), "UTF-8")
    return "utf" not in chosen.lower()
