"""Secrets that follow their name: in a printed config, a table, a header, a URL's query or a sentence."""

import re
from collections.abc import Iterator

from trainwatch.parse.secrets.names import Secrecy, secrecy_of
from trainwatch.parse.secrets.spans import Span
from trainwatch.parse.secrets.values import is_hash, is_path, is_plain, is_random, is_secret

_NAME = re.compile(r"(?i)(?:(?:api|access|secret|private|license|auth) (?=key|token))?[\w-]+(?:[./][\w-]+)*(?: id\b)?")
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
_LOG_LEVELS = ("DEBUG:", "INFO:", "WARNING:", "ERROR:", "CRITICAL:")  # a logger's name comes next
_REST_OF_PASSWORD = re.compile(r"""(?:[,;&](?![\w .-]{1,40}[=:])[^\s,;&"'|<)\]}]+)*""")
_MORE_COOKIES = re.compile(r"(?:; ?[\w.-]+=[^\s;'\"]*)*")
_EXPRESSION = re.compile(r"[(\[{]*(?P<name>[A-Za-z_][\w.]*)?(?P<goes_on>[(\[].*)?[)\]}:]*")


def after_names(text: str) -> Iterator[Span]:
    names_a_secret = "--password-stdin" in text
    for name in _NAME.finditer(text):
        secrecy = secrecy_of(name[0][-80:])
        if not secrecy or _is_file(name[0]) or text.endswith(_LOG_LEVELS, 0, name.start()):
            continue
        names_a_secret = True
        if value := _VALUE.match(text, name.end()):
            yield from _secret_in(value, name[0], secrecy)
    if names_a_secret:  # in whatever words: "Incorrect API key provided: ..."
        yield from (Span(*each.span()) for each in _KEY_NEARBY.finditer(text) if is_random(each[0]))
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
    # Source is indented or stands in a gutter. Elsewhere, Config(password=word) is a printed object.
    is_source = "  " in text[:start] or "│" in text[:start] or "-> " in text[:start]
    if _is_code(bare, is_in_call=is_source and text.count("(", 0, start) > text.count(")", 0, start)):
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


def _names_something(word: str) -> bool:
    """A file, or a weight such as `encoder.block12.bias`."""
    return ("/" in word and is_path(word)) or ("." in word and not is_random(word))


def _is_next_pair(word: str) -> bool:
    return "=" in word.rstrip("=") or ":" in word


def _is_code(value: str, is_in_call: bool) -> bool:
    """`password = args.password` and `token = logits.argmax(-1)` hold no secret."""
    match = _EXPRESSION.fullmatch(value)
    if not match or not (name := match["name"]):
        return bool(match)
    if match["goes_on"] or "." in name.strip("."):
        return is_plain(re.sub(r"\d", "", name) if match["goes_on"] else name) and not is_hash(name)
    return is_plain(name) and (is_in_call or secrecy_of(name) > Secrecy.NONE)
