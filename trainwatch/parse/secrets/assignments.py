"""Finds secrets that follow their name: in a printed config, a table, a header, a URL's query or a sentence."""

import re
from collections.abc import Iterator

from trainwatch.parse.secrets.names import Secrecy, secrecy_of
from trainwatch.parse.secrets.spans import Span
from trainwatch.parse.secrets.values import is_hash, is_path, is_plain, is_random, is_secret

MAX_NAME_CHARS = 80  # Only the end of a long name says what it holds.

_NAME = re.compile(r"(?i)(?:(?:api|access|secret|private|license|auth) (?=key|token))?[\w-]+(?:[./][\w-]+)*(?: id\b)?")
# The group `firm` is a separator that shows an assignment or a table, unlike a space in a sentence.
_VALUE = re.compile(
    r"""(?ix) \\?["']?\]?
    (?: (?P<firm> \ *(?:=>|->|[:=]=?|[|│┃]|\.{3,}:?)\s* | \t\s* | \ {2,} | >(?=[^<\s]+</) )
      | ,\ ?(?=b?["']) | \ (?:is|was|(?:is\ )?set\ to):?\ | \ )
    (?:\[(?=["']))?
    (?: [bfr]?\\?(?P<quote>["']) (?:(?:bearer|basic|token|digest|negotiate|apikey|bot)\ )? (?P<quoted>.*?) \\?(?P=quote)
      | ["']? (?:(?P<scheme>bearer|basic|token|digest|negotiate|apikey|bot)\ )? (?P<bare>[^\s,;&"'|<]+) )"""
)
_BEARER = re.compile(r"[Bb]earer ([\w.~+/=-]{8,})")
_KEY_NEARBY = re.compile(
    r"(?<![\w/.-])(?=[A-Z\d]*[a-z])(?=[a-z\d]*[A-Z])(?=[A-Za-z]*\d)[A-Za-z\d]{12,}(?![\w/(]|\.\w)", re.ASCII
)
_LOG_LEVELS = ("DEBUG:", "INFO:", "WARNING:", "ERROR:", "CRITICAL:")  # A logger's name comes next.
_REST_OF_PASSWORD = re.compile(r"""(?:[,;&](?![\w .-]{1,40}[=:])[^\s,;&"'|<)\]}]+)*""")
_MORE_COOKIES = re.compile(r"(?:; ?[\w.-]+=[^\s;'\"]*)*")
_EXPRESSION = re.compile(r"[(\[{]*(?P<name>[A-Za-z_][\w.]*)?(?P<goes_on>[(\[].*)?[)\]}:]*")


def after_names(text: str) -> Iterator[Span]:
    """Yields the values of secret names, and anything like a key in a text that has such a name."""
    names_a_secret = "--password-stdin" in text
    for name in _NAME.finditer(text):
        secrecy = secrecy_of(name[0][-MAX_NAME_CHARS:])
        if not secrecy or _is_file(name[0]) or text.endswith(_LOG_LEVELS, 0, name.start()):
            continue
        names_a_secret = True
        if value := _VALUE.match(text, name.end()):
            yield from _secret_in(value, name[0], secrecy)
    if names_a_secret:  # Any words may lie between, as in "Incorrect API key provided: ...".
        yield from (Span(*key.span()) for key in _KEY_NEARBY.finditer(text) if is_random(key[0]))
    yield from (Span(*bearer.span(1)) for bearer in _BEARER.finditer(text) if not is_plain(bearer[1]))


def _is_file(name: str) -> bool:
    """Decides whether a name is that of a source file, as in `auth.py:1024`."""
    return name.endswith((".py", ".cc", ".cpp", ".h", ".c", ".go", ".rs", ".sh"))


def _secret_in(value: re.Match[str], name: str, secrecy: Secrecy) -> Iterator[Span]:
    """Yields the secret in a match of `_VALUE`, if it holds one."""
    text = value.string
    if not value["firm"]:  # In a sentence, any word may come next.
        secrecy = Secrecy.POSSIBLE
    if value["quote"]:
        if is_secret(value["quoted"], secrecy):
            yield Span(*value.span("quoted"))
        return
    start, bare = value.start("bare"), value["bare"]
    if _is_code(bare, _is_in_a_call(text[:start])):
        return
    bare = bare.rstrip(")]}.:\\")
    if secrecy == Secrecy.CERTAIN:
        rest = (_MORE_COOKIES if name.lower().endswith("cookie") else _REST_OF_PASSWORD).match(text, start + len(bare))
        bare += rest[0] if rest else ""
    elif _names_something(bare) or (not value["firm"] and _is_next_pair(bare)):
        return
    if is_secret(bare, secrecy):
        # After a prompt such as "Password: " comes whatever the job prints next.
        is_doubtful = text[start - 1] != "=" and not value["scheme"] and is_plain(bare)
        yield Span(start, start + len(bare), is_doubtful)


def _is_in_a_call(before: str) -> bool:
    # Source is indented or stands in a gutter. Elsewhere, Config(password=word) is a printed object.
    is_source = "  " in before or "│" in before or "-> " in before
    return is_source and before.count("(") > before.count(")")


def _names_something(word: str) -> bool:
    """Decides whether a word names a file, or a weight such as `encoder.block12.bias`."""
    return ("/" in word and is_path(word)) or ("." in word and not is_random(word))


def _is_next_pair(word: str) -> bool:
    return "=" in word.rstrip("=") or ":" in word


def _is_code(value: str, is_in_syscall: bool) -> bool:
    """Decides whether a value is an expression, as in `password = args.password` and `token = logits.argmax(-1)`."""
    match = _EXPRESSION.fullmatch(value)
    if not match or not (name := match["name"]):
        return bool(match)
    if match["goes_on"] or "." in name.strip("."):
        return is_plain(re.sub(r"\d", "", name) if match["goes_on"] else name) and not is_hash(name)
    return is_plain(name) and (is_in_syscall or secrecy_of(name) > Secrecy.NONE)
