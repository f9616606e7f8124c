"""Finds the strings and comments in source code that could hold a credential. The code around them stays.

Code keeps a secret under any name or none, so a string stays only if it reads as words, a path or a pattern. The
standard tokenizer is of no use here: it stops at a line that is torn from its statement, and at Python 2.
"""

import re
from collections.abc import Iterator, Sequence

from trainwatch.parse.secrets.names import HINT, Secrecy, is_secret_name, secrecy_of, secrecy_of_setting
from trainwatch.parse.secrets.spans import Span, hide
from trainwatch.parse.secrets.values import is_hash, is_like_a_password, is_path, is_random, is_secret

# These limits bound the time that the patterns take.
CONTEXT_CHARS = 300  # The name of a string is looked for this far before it.
HASH_NAME_CHARS = 40  # A word such as `commit` is looked for this far before a hash.
MAX_LINE_CHARS = 2000

_STRING_OR_COMMENT = re.compile(
    r"""(?x) \#(?P<comment>[^\n]*)
    | \"\"\"(?P<long_double>(?s:.*?))(?:\"\"\"|\Z) | '''(?P<long_single>(?s:.*?))(?:'''|\Z)
    | "(?P<double>(?:[^"\\\n]|\\[\s\S])*)"? | '(?P<single>(?:[^'\\\n]|\\[\s\S])*)'?"""
)
_WORD = re.compile(r"""(?:[^\s'"`,;:=()\[\]{}<>|\\]|:(?=//)){8,}""")
_PART_OF_URL = re.compile(r"[\w+-]{8,}(?![\w+-]|\.\w)")
_ESCAPE_OR_FIELD = re.compile(r"\\[nrt]|\{[A-Za-z_][^{}'\"\n]*\}")
_BARE_WORD = re.compile(r"(?<![\w.])(?=[A-Za-z]*\d+[A-Za-z]+\d)[A-Za-z0-9]{12,}(?![\w(.\[]| ?=)")
_NAMES_A_HASH = re.compile(r"(?i)(?:commit|revision|\brev|sha\d*|md5|hash|checksum|digest|uuid|_id|/resolve|/blob)\W*$")

# Each matches the code just before a string, and gives the name that the string is the value of.
_OPENING = r"\s*(?:[(\[]\s*)?[bfru]{0,2}$"
_TARGET = r"(?<![\w.-])([\w.-]+)[\"']?\]?\s*"
_NAMED_BY = [
    re.compile(pattern)
    for pattern in (
        rf"{_TARGET}:\s*[\w.\[\]| ]+={_OPENING}",  # An example is `api_key: str = ...`.
        rf"{_TARGET}(?:[=!]?=|:){_OPENING}",
        rf"{_TARGET}=[^\n=]* (?:or|else){_OPENING}",
        rf"(?:getenv|putenv|setenv|get|setdefault|getattr|setattr|pop|_string|_header)\([\w\s,]*[\"']([\w.-]+)[\"'],{_OPENING}",
        rf"[\"'](--[\w.-]+)[\"'],(?:[^()]|\([^()]*\))*\bdefault\s*={_OPENING}",
        rf"{_TARGET}(?::[^:=\n]+)?=\s*[\w.]*(?:[Ff]ield|SecretStr)\(\s*(?:default\s*=)?{_OPENING}",
    )
]
_AFTER_A_USER = re.compile(r"""(?i)(?:auth\s*=\s*|(?:login|auth|authenticate))\(\s*[\w."'@\[\]-]+,\s*[bfru]{0,2}$""")
_LOGS_IN = re.compile(r"(?i)(?:login|auth\w*|connect|credentials?)\([^()]*$")
_ASSIGNED = re.compile(r"([\w.]+)[\"'\]]*\s*(?::[^:=\n]+)?=[^\n]*$")


def quotable(lines: Sequence[str], first: int, last: int) -> list[str]:
    """Returns these lines of a file, counted from 1, with their secrets hidden.

    The lines before them are read too, to tell where a string or a statement began.
    """
    shown = [line[:MAX_LINE_CHARS] for line in lines[first - 1 : last]]
    before = "".join(f"{line}\n" for line in lines[: first - 1])
    text = before + "\n".join(shown)
    spans = [
        Span(max(0, span.start - len(before)), span.end - len(before))
        for span in in_code(text, len(before))
        if span.end > len(before)
    ]
    return hide(text[len(before) :], spans).split("\n") if shown else []


def in_code(code: str, start: int = 0) -> Iterator[Span]:
    """Yields the secrets in strings and comments. What ends before `start` is read only as context."""
    for match in _STRING_OR_COMMENT.finditer(code):
        if match.end() < start:
            continue
        kind = match.lastgroup or 0
        before = code[max(0, match.start() - CONTEXT_CHARS) : match.start()]
        if kind != "comment" and _is_secret_string(match[kind], before):
            yield Span(*match.span(kind))
        else:
            yield from _credentials_among(code, max(start, match.start(kind)), match.end(kind))


def in_torn_line(line: str) -> Iterator[Span]:
    """Yields the secrets in a line that a traceback shows alone, where seeming code may be the inside of a string."""
    yield from in_code(line)
    for word in _BARE_WORD.finditer(line):
        is_in_path = "/" in line[max(0, word.start() - 1) : word.end() + 1]
        if not (is_in_path or is_hash(word[0])) and is_random(word[0]):
            yield Span(*word.span())


def _is_secret_string(string: str, before: str) -> bool:
    """Decides whether the code before a string shows that all of the string is a secret."""
    if not (HINT.search(before.lower()) or "connect" in before):
        return False
    if _AFTER_A_USER.search(before):
        return is_secret(string, Secrecy.CERTAIN)
    names = [match[1] for pattern in _NAMED_BY if (match := pattern.search(before))]
    secrecy = max(map(secrecy_of_setting, names), default=Secrecy.NONE)
    if not names and not is_secret_name(string):  # It may be a positional argument in a statement about a secret.
        target = _ASSIGNED.search(before)
        is_about_one = _LOGS_IN.search(before) or (target and secrecy_of(target[1]) == Secrecy.CERTAIN)
        secrecy = Secrecy.POSSIBLE if is_about_one and "." not in string else Secrecy.NONE
    return is_secret(string, secrecy)


def _credentials_among(code: str, start: int, end: int) -> Iterator[Span]:
    """Yields the single words that look like credentials, so that the rest of a message keeps its sense."""
    text = _ESCAPE_OR_FIELD.sub(lambda match: " " * len(match[0]), code[start:end])
    for word in _WORD.finditer(text):
        if "://" in word[0]:
            parts = list(_PART_OF_URL.finditer(text, *word.span()))
        else:
            parts = [] if is_path(word[0]) else [word]
        for part in parts:
            at = start + part.start()
            is_named_hash = is_hash(part[0]) and _NAMES_A_HASH.search(code, max(0, at - HASH_NAME_CHARS), at)
            if not is_named_hash and (is_random(part[0]) or is_like_a_password(part[0])):
                yield Span(at, start + part.end())
