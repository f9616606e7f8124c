"""Secrets that follow their name: in a printed config, a table, a header, a URL's query or a sentence."""

import re
from collections.abc import Iterator

from trainwatch.parse.secrets.names import Secrecy, secrecy_of
from trainwatch.parse.secrets.spans import Span
from trainwatch.parse.secrets.values import is_hash, is_path, is_plain, is_secret

_NAME = re.compile(r"(?i)(?:(?:api|access|secret|private|license|auth) (?=key|token))?[\w-]+(?:[./][\w-]+)*(?: id\b)?")
_VALUE = re.compile(
    r"""(?ix) \\?["']?\]?
    (?: (?P<firm> \ *(?:=>|->|[:=]=?|[|│┃]|\.{3,}:?)\s* | \t\s* | \ {2,} | >(?=[^<\s]+</) )
      | ,\ ?(?=b?["']) | \ (?:is|was|(?:is\ )?set\ to):?\ | \ )
    (?:\[(?=["']))?
    (?: [bfr]?\\?(?P<quote>["']) (?:(?:bearer|basic|token)\ )? (?P<quoted>.*?) \\?(?P=quote)
      | ["']? (?:(?P<scheme>bearer|basic|token)\ )? (?P<bare>[^\s,;&"'|<]+) )"""
)
_BEARER = re.compile(r"[Bb]earer ([\w.~+/=-]{8,})")
_MORE_COOKIES = re.compile(r"(?:; ?[\w.-]+=[^\s;'\"]*)*")
_EXPRESSION = re.compile(r"[(\[{]*(?P<name>[A-Za-z_][\w.]*)?(?P<goes_on>[(\[].*)?[)\]}:]*")


def after_names(text: str) -> Iterator[Span]:
    for name in _NAME.finditer(text):
        secrecy = secrecy_of(name[0][-80:])
        if secrecy and not _is_file(name[0]) and (value := _VALUE.match(text, name.end())):
            yield from _secret_in(value, name[0], secrecy)
    yield from (Span(*each.span(1)) for each in _BEARER.finditer(text) if not is_plain(each[1]))


def _is_file(name: str) -> bool:
    """As `auth.py` is in `auth.py:1024`."""
    return name.endswith((".py", ".cc", ".cpp", ".h", ".c", ".go", ".rs", ".sh"))


def _secret_in(value: re.Match[str], name: str, secrecy: Secrecy) -> Iterator[Span]:
    text = value.string
    if not value["firm"]:  # in a sentence, any word may come next
        secrecy = Secrecy.POSSIBLE
    if value["quote"]:
        if is_secret(value["quoted"], secrecy):
            yield Span(*value.span("quoted"))
        return
    start, bare = value.start("bare"), value["bare"]
    if _is_code(bare, is_in_call=text.count("(", 0, start) > text.count(")", 0, start)):
        return
    bare = bare.rstrip(")]}.:\\")
    if secrecy == Secrecy.POSSIBLE and (is_path(bare) or (not value["firm"] and _is_next_pair(bare))):
        return
    if is_secret(bare, secrecy):
        end = start + len(bare)
        if name.lower().endswith("cookie") and (more := _MORE_COOKIES.match(text, end)):
            end = more.end()
        # After a prompt such as "Password: " comes whatever the job prints next.
        yield Span(start, end, is_doubtful=text[start - 1].isspace() and not value["scheme"] and is_plain(bare))


def _is_next_pair(word: str) -> bool:
    return "=" in word.rstrip("=") or ":" in word


def _is_code(value: str, is_in_call: bool) -> bool:
    """`password = args.password` and `token = logits.argmax(-1)` hold no secret."""
    match = _EXPRESSION.fullmatch(value)
    if not match or not (name := match["name"]):
        return bool(match)
    if match["goes_on"] or "." in name.strip("."):
        return is_plain(re.sub(r"\d", "", name)) and not is_hash(name)
    return is_plain(name) and (is_in_call or secrecy_of(name) > Secrecy.NONE)
