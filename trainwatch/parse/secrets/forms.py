"""Finds the secrets that their own form gives away, wherever they stand."""

import re
from collections.abc import Iterator

from trainwatch.parse.secrets.spans import Span
from trainwatch.parse.secrets.values import is_hash, is_path, is_random

SHORTEST_IN_ONE_CASE = 32  # A run's id or a pod's name is random too, but shorter.

_URL_LOGIN = re.compile(r"://(?:[^\s/:@]{0,200}:(?![{$%])([^\s/]{1,500})|([^\s/:@{$]{16,500}))(?=@)")
# These are tokens with the prefix of their issuer, such as Hugging Face, GitHub or AWS, and JSON web tokens.
_ISSUED = re.compile(
    r"(?<![\w-])(?:(?:hf|gh[pousr]|[sr]k_live)_[A-Za-z0-9]{16,}|(?:github_pat|wandb_v1)_\w{16,}|A[KS]IA[A-Z0-9]{16}"
    r"|(?:sk|glpat|xox[a-z]|pypi)-(?=[\w-]{0,60}[A-Za-z0-9]{14})[\w-]{16,}|AIza[\w-]{30,}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|(?<!\d)\d{8,12}(?::|%3A)AA[\w-]{20,}"  # This is a Telegram bot's token.
)
# In an error of requests or urllib3 the path comes without its host.
_WEBHOOK = re.compile(
    r"(?:hooks\.slack\.com/|/services/(?=T[A-Z0-9]+/B)|/api/webhooks/|/webhookb2/|/bot/v2/hook/|hc-ping\.com/)"
    r"""([^\s'"(){}]+)"""
)
_MAY_HOLD_A_KEY = re.compile(r"[\w+/-]{19}", re.ASCII)
_WORD = re.compile(r"""[^\s'"`,;()\[\]{}<>=]{20,}={0,2}""")
_DIGIT = re.compile(r"\d")
_KEY = re.compile(r"[\w+/-]{20,}={0,2}", re.ASCII)
_KEY_IN_URL = re.compile(r"(?<![\w-])[\w-]{20,}(?![\w-]|\.\w)", re.ASCII)


def in_urls(text: str) -> Iterator[Span]:
    """Yields the password of each URL, or the token that stands in place of a user."""
    if "://" in text:
        yield from (Span(*login.span(1 if login[1] else 2)) for login in _URL_LOGIN.finditer(text))


def by_form(text: str) -> Iterator[Span]:
    """Yields passwords in URLs, webhook paths, tokens with a known prefix, and random keys."""
    yield from in_urls(text)
    if "/" in text:
        yield from (Span(*webhook.span(1)) for webhook in _WEBHOOK.finditer(text))
    if not _MAY_HOLD_A_KEY.search(text):
        return
    yield from (Span(*token.span()) for token in _ISSUED.finditer(text))
    for word in _WORD.finditer(text):
        is_url = "://" in word[0] or text.endswith("url: ", 0, word.start())
        if is_url or not is_path(word[0]):
            keys = (_KEY_IN_URL if is_url else _KEY).finditer(text, *word.span())
            yield from (Span(*key.span()) for key in keys if _is_key(key[0]))


def _is_key(word: str) -> bool:
    """Decides whether enough of a word is random, hashes aside."""
    is_symbol = word.startswith("_Z")  # This is a mangled name in a C++ backtrace.
    if is_symbol or (word.islower() and len(word) < SHORTEST_IN_ONE_CASE) or not _DIGIT.search(word):
        return False
    random_part = "".join(piece for piece in re.split(r"[_/+-]", word) if not is_hash(piece) and is_random(piece))
    has_both_cases = not (random_part.islower() or random_part.isupper())
    return len(random_part) >= (len(word) / 2 if has_both_cases else SHORTEST_IN_ONE_CASE)
