"""Replaces user names, host names and home paths in a report. The same name always gets the same placeholder."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from trainwatch.ecosystem.identities import hosts_in, users_in
from trainwatch.parse.redact import Redactor
from trainwatch.parse.source import lines_of

# These identify nobody, and are ordinary words in a log.
_GENERIC_NAMES = set("root user admin ubuntu runner localhost main train python test data more".split())
# These fields hold trainwatch's own names, which stay even where a host is called "stall".
_ENUM_FIELDS = ("kind", "cause", "confidence", "status", "role", "caused_by", "phase", "verdict")
# These fields hold version numbers, which can look like IPv4 addresses.
_VERSION_FIELDS = ("package_version", "system", "driver")
# The job chooses the keys of these, and may name a metric after a dataset's owner or its path.
_FIELDS_KEYED_BY_THE_JOB = ("validation",)
_HOME = re.compile(
    r"(?<![\w.~-])(?:(?:/[\w.-]+){0,4}?/(?:home\d*|homes|Users|users)|/u|[A-Z]:\\Users)[/\\]([^/\\\s'\":,;)]+)"
    r"|(?<![\w./~-])/root\b"
)
# This must not match a matrix product such as `inputs@self.weights`.
_MAIL = re.compile(r"\b[\w.+-]{1,64}@(?!self\.)[\w.-]{1,200}\.(?:com|org|net|edu|gov|[a-z]{2})\b(?![(.]\w|\()")
_ADDRESS = re.compile(
    r"(?<![\w.])(?!127\.|0\.0\.0\.0)(?:\d{1,3}\.){3}\d{1,3}(?![\w.]*\w)"
    r"|\b(?:2[0-9a-f]{3}|f[cde][0-9a-f]{2})(?=[0-9a-f:]{0,35}::|(?::[0-9a-f]{1,4}){7})(?::[0-9a-f]{0,4}){2,7}"
)


def anonymized(tree: Any, users: Iterable[str], hosts: Iterable[str], homes: Iterable[str]) -> Any:
    """Returns a copy of decoded JSON without the given names, and without any others that can be found in it."""
    names = {"user": list(users), "host": list(hosts), "home": list(homes)}
    for key, text in _texts(tree):
        if key in ("host", "hosts", "user", "home"):
            names[key.removesuffix("s")] += _names_in_list(text)
        # In source code, `host = name` is an assignment.
        if key not in ("lines", "source"):
            without_mail = _MAIL.sub("", text)
            names["user"] += [*_HOME.findall(without_mail), *users_in(without_mail)]
            names["host"] += hosts_in(without_mail)
    names["host"] += [host.partition(".")[0] for host in names["host"]]
    placeholders = _numbered("host", names["host"]) | _numbered("user", names["user"])
    placeholders |= {home: "~" for home in names["home"] if len(home) > 1}
    return _Anonymizer(placeholders).clean(tree)


def _names_in_list(text: str) -> list[str]:
    """Returns the names in a field that holds one name, or several as "a, b and more"."""
    return text.removesuffix(" and more").split(", ")


def _numbered(prefix: str, names: list[str]) -> dict[str, str]:
    """Returns a placeholder such as "host1" for each name that could identify someone."""
    identifying = [name for name in dict.fromkeys(names) if len(name) > 1 and name not in _GENERIC_NAMES]
    return {name: f"{prefix}{number}" for number, name in enumerate(identifying, 1)}


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yields every string in decoded JSON, with the key that it is under."""
    if isinstance(value, dict):
        for name, child in value.items():
            if key in _FIELDS_KEYED_BY_THE_JOB:
                yield key, name
            yield from _texts(child, name)
    elif isinstance(value, list | tuple):
        # An option and its value are separate words of a command, and a pattern needs both.
        if key == "command":
            yield key, " ".join(map(str, value))
        for child in value:
            yield from _texts(child, key)
    elif isinstance(value, str):
        yield key, value


class _Anonymizer:
    """Replaces the known names, and all mail addresses, IP addresses and secrets."""

    def __init__(self, placeholders: dict[str, str]) -> None:
        self._placeholders = placeholders
        longest_first = sorted(placeholders, key=len, reverse=True)
        alternatives = "|".join(map(re.escape, longest_first)) or "(?!)"
        self._any_name = re.compile(rf"(?<![^\W_])(?:{alternatives})(?![^\W_])")
        self._addresses: dict[str, str] = {}
        # The release that stored the incident may have known fewer kinds of secret.
        self._redactor = Redactor()

    def clean(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            if key == "packages":
                # A private package may be named after its author. A version can look like an address.
                return {self._without_names(name): self.clean(one, "package_version") for name, one in value.items()}
            if key in _FIELDS_KEYED_BY_THE_JOB:
                return {self._clean_text(name, key): self.clean(child, key) for name, child in value.items()}
            return {name: self.clean(child, name) for name, child in value.items()}
        if isinstance(value, list | tuple):
            return [self.clean(child, key) for child in self._redacted_list(list(value), key)]
        if isinstance(value, str) and key not in _ENUM_FIELDS:
            return self._clean_text(value, key)
        return value

    def _clean_text(self, text: str, key: str) -> str:
        if key == "user":
            return self._placeholders.get(text, "user")
        text = _MAIL.sub("someone@somewhere", self._redacted_text(text, key))
        text = _HOME.sub("~", text)
        text = self._without_names(text)
        return text if key in _VERSION_FIELDS else _ADDRESS.sub(self._address_placeholder, text)

    def _without_names(self, text: str) -> str:
        return self._any_name.sub(lambda match: self._placeholders[match[0]], text)

    def _redacted_list(self, values: list[Any], key: str) -> Sequence[Any]:
        """Hides the secrets that only the neighbouring words of a command, or lines of source, give away."""
        if not all(isinstance(value, str) for value in values):
            return values
        if key == "command":
            return self._redactor.command(values)
        if key == "lines":
            return lines_of(values, 1, len(values), self._redactor.text)
        return values

    def _redacted_text(self, text: str, key: str) -> str:
        if key == "source":
            return "\n".join(lines_of([text], 1, 1, self._redactor.text))
        if key in ("file", "lines"):
            return text
        return self._redactor.text(text)

    def _address_placeholder(self, match: re.Match[str]) -> str:
        return self._addresses.setdefault(match[0], f"address{len(self._addresses) + 1}")
