"""Secrets that their own form gives away, wherever they stand."""

import re
from collections.abc import Iterator

from trainwatch.parse.secrets.spans import Span
from trainwatch.parse.secrets.values import is_hash, is_path, is_random

SHORTEST_IN_ONE_CASE = 32  # a run's id or a pod's name is random too, but shorter

_URL_LOGIN = re.compile(r"://(?:[^\s/:@]{0,200}:(?![{$%])([^\s/]{1,500})|([^\s/:@{$]{16,500}))(?=@)")
_ISSUED = re.compile(
    r"(?<![\w-])(?:(?:hf|gh[pousr]|[sr]k_live)_[A-Za-z0-9]{16,}|(?:github_pat|wandb_v1)_\w{16,}|A[KS]IA[A-Z0-9]{16}"
    r"|(?:sk|glpat|xox[a-z]|pypi)-(?=[\w-]{0,60}[A-Za-z0-9]{14})[\w-]{16,}|AIza[\w-]{30,}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|(?<!\d)\d{8,12}(?::|%3A)AA[\w-]{20,}"  # a Telegram bot
)
# In an error of requests or urllib3 the path comes without its host.
_WEBHOOK = re.compile(
    r"(?:hooks\.slack\.com/|/services/(?=T[A-Z0-9]+/B)|/api/webhooks/|/webhookb2/|/bot/v2/hook/|hc-ping\.com/)"
    r"""([^\s'"(){}]+)"""
)
_MAY_HOLD_ONE = re.compile(r"[\w+/-]{19}", re.ASCII)
_WORD = re.compile(r"""[^\s'"`,;()\[\]{}<>=]{20,}={0,2}""")
_DIGIT = re.compile(r"\d")
_KEY = re.compile(r"[\w+/-]{20,}={0,2}", re.ASCII)
_KEY_IN_URL = re.compile(r"(?<![\w-])[\w-]{20,}(?![\w-]|\.\w)", re.ASCII)


def in_urls(text: str) -> Iterator[Span]:
    if "://" in text:
        yield from (Span(*each.span(1 if each[1] else 2)) for each in _URL_LOGIN.finditer(text))


def by_form(text: str) -> Iterator[Span]:
    yield from in_urls(text)
    if "/" in text:
        yield from (Span(*each.span(1)) for each in _WEBHOOK.finditer(text))
    if not _MAY_HOLD_ONE.search(text):
        return
    yield from (Span(*each.span()) for each in _ISSUED.finditer(text))
    for word in _WORD.finditer(text):
        is_url = "://" in word[0] or text.endswith("url: ", 0, word.start())
        if is_url or not is_path(word[0]):
            keys = (_KEY_IN_URL if is_url else _KEY).finditer(text, *word.span())
            yield from (Span(*each.span()) for each in keys if _is_key(each[0]))


def _is_key(word: str) -> bool:
    is_symbol = word.startswith("_Z")  # in a C++ backtrace
    if is_symbol or (word.islower() and len(word) < SHORTEST_IN_ONE_CASE) or not _DIGIT.search(word):
        return False
    rest = "".join(each for each in re.split(r"[_/+-]", word) if not is_hash(each) and is_random(each))
    has_both_cases = not (rest.islower() or rest.isupper())
    return len(rest) >= (len(word) / 2 if has_both_cases else SHORTEST_IN_ONE_CASE)
