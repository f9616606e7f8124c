"""Takes user names, host names and home paths out of a report. The same name always gets the same stand-in."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from trainwatch.parse.redact import Redactor
from trainwatch.parse.source import lines_of

# These name nobody, and are ordinary words in a log.
_COMMON = {"root", "user", "admin", "ubuntu", "runner", "localhost", "main", "train", "python", "test", "data", "more"}
_OUR_OWN_WORDS = ("kind", "cause", "confidence", "status", "role", "caused_by")
_HOME = re.compile(
    r"(?<![\w.~-])(?:(?:/[\w.-]+){0,4}?/(?:home\d*|homes|Users|users)|/u|[A-Z]:\\Users)[/\\]([^/\\\s'\":,;)]+)"
    r"|(?<![\w./~-])/root\b"
)
_NAME = r"([A-Za-z][\w.-]{0,200}\w)"
_USER_IN_TEXT = re.compile(rf"(?:logged in as:? |(?<!\S)~(?=\w+/)){_NAME}")
_HOSTS_IN_TEXT = [
    re.compile(each)
    for each in (
        rf"(?:\bhost(?:name)? *[:=] *'?|\bon node |\bsocket to |://(?:[^/\s@]{{1,200}}@)?){_NAME}",
        rf"(?:--(?:master[-_]addr|rdzv[-_]endpoint)[= ]|MASTER_ADDR=){_NAME}",
        rf" ON {_NAME} CANCELLED",
        rf"srun: error: {_NAME}: task",
        rf"(?<![\w./-]){_NAME}:\d+:\d+ \[\d+\] ",  # NCCL
        rf"\b(?:peer|to) {_NAME}<\d+>",
        rf"(?:to|at) \[{_NAME}\]:\d+",
        r"(?<![\w.-])([A-Za-z][\w.-]{0,200}\.(?:edu|gov|internal|localdomain|ac\.\w\w))(?![\w(/.]*[\w(])",
    )
]
_PUBLIC = re.compile(r"(?:^|\.)(?:pytorch\.org|github\.com|huggingface\.co|nvidia\.com|tensorflow\.org|python\.org)$")
# Not `inputs@self.weights`.
_MAIL = re.compile(r"\b[\w.+-]{1,64}@(?!self\.)[\w.-]{1,200}\.(?:com|org|net|edu|gov|[a-z]{2})\b(?![(.]\w|\()")
_ADDRESS = re.compile(
    r"(?<![\w.])(?!127\.|0\.0\.0\.0)(?:\d{1,3}\.){3}\d{1,3}(?![\w.]*\w)"
    r"|\b(?:2[0-9a-f]{3}|f[cde][0-9a-f]{2})(?=[0-9a-f:]{0,35}::|(?::[0-9a-f]{1,4}){7})(?::[0-9a-f]{0,4}){2,7}"
)


def anonymized(tree: Any, users: Iterable[str], hosts: Iterable[str], homes: Iterable[str]) -> Any:
    """`tree` is as JSON gives it. The names in it are found there; the others are those of this machine."""
    found = {"user": dict.fromkeys(users), "host": dict.fromkeys(hosts), "home": dict.fromkeys(homes)}
    for key, text in _texts(tree):
        if key in ("host", "hosts", "user", "home"):
            found[key.rstrip("s")] |= dict.fromkeys(text.removesuffix(" and more").split(", "))
        if key in ("lines", "source"):  # `host = name` there is code
            continue
        text = _MAIL.sub("", text)
        found["user"] |= dict.fromkeys([*_HOME.findall(text), *_USER_IN_TEXT.findall(text)])
        named = [name for pattern in _HOSTS_IN_TEXT for name in pattern.findall(text)]
        found["host"] |= dict.fromkeys(each for each in named if not _PUBLIC.search(each))
    found["host"] |= dict.fromkeys(each.partition(".")[0] for each in found["host"])
    stand_ins = {
        name: f"{sort}{number}"
        for sort in ("host", "user")
        for number, name in enumerate((each for each in found[sort] if len(each) > 1 and each not in _COMMON), 1)
    }
    stand_ins |= {each: "~" for each in found["home"] if len(each) > 1}
    names = "|".join(map(re.escape, sorted(stand_ins, key=len, reverse=True))) or "(?!)"
    any_name = re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])")
    addresses: dict[str, str] = {}
    redactor = Redactor()  # the release that stored the incident may have known fewer secrets

    def address(match: re.Match[str]) -> str:
        return addresses.setdefault(match[0], f"address{len(addresses) + 1}")

    def clean(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: each if name == "packages" else clean(each, name) for name, each in value.items()}
        if isinstance(value, list | tuple):
            if key in ("command", "lines") and all(isinstance(each, str) for each in value):
                value = redactor.command(value) if key == "command" else lines_of(value, 1, len(value), redactor.text)
            return [clean(each, key) for each in value]
        if not isinstance(value, str) or key in _OUR_OWN_WORDS:
            return value
        if key == "user":
            return stand_ins.get(value, "user")
        if key == "source":
            value = "\n".join(lines_of([value], 1, 1, redactor.text))
        elif key not in ("file", "lines"):
            value = redactor.text(value)
        text = _MAIL.sub("someone@somewhere", value)
        text = any_name.sub(lambda match: stand_ins[match[0]], _HOME.sub("~", text))
        return text if key in ("package_version", "system", "driver") else _ADDRESS.sub(address, text)

    return clean(tree)


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _texts(each, name)
    elif isinstance(value, list | tuple):
        if key == "command":
            yield key, " ".join(map(str, value))
        for each in value:
            yield from _texts(each, key)
    elif isinstance(value, str):
        yield key, value
