"""What a value looks like: words, a number, a path, or something that a machine drew at random."""

import re

from trainwatch.parse.secrets.names import Secrecy
from trainwatch.parse.secrets.spans import HIDDEN

SHORTEST_SECRET = 6  # where only its look or its return gives it away. Shorter ones would blank out ordinary text
SHORTEST_RANDOM = 8
LONGEST_WORD = 20
# Syllables make up about a quarter of a random key, and most of a name such as GPT2LMHeadModel.
SYLLABLES_IN_A_NAME = 0.55

_RUN = re.compile(r"[A-Za-z0-9]+")
_LETTERS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_VOWEL = re.compile(r"(?i)[aeiouy]")
_UNSPEAKABLE = re.compile(r"(?i)[b-df-hj-np-tv-xz]{6}|q[b-df-hj-np-tv-z]|[jx][jqxz]")
_DIGITS_INSIDE = re.compile(r"(?<=[A-Za-z])\d+(?=[A-Za-z])")
_SIZES = re.compile(r"\d+(?:x\d+)+(?![^\W_])|\d{8}T\d+Z?|^0x[0-9a-f]{1,16}$")
_HEX = re.compile(r"(?i)(?=.*\d)(?=.*[a-f])[0-9a-f]{8,}(?:-[0-9a-f]{4,})*")
_FIGURE = re.compile(r"(?i)[-+]?(?:nan|inf|\d{1,3}|\d*\.\d+(?:e[-+]?\d+)?|\d+e[-+]?\d{1,3})(?:%|[mk]?s|[kmg]b?|/\d+)?")
_PLACEHOLDER = re.compile(
    r"(?:(?i:bearer|basic|token) )?(?:\$\{?[A-Z_]+\}?|\$\(.*|\$?\{[^{}\"']*\}*|%(?:\(\w+\))?[sr]|<[\w -]+>|\W*)"
)
_SAYS_NOTHING = set(
    "none null nil true false yes no not set unset empty missing required invalid incorrect wrong expired is was "
    "the a an and or for to in of str bytes optional password token secret key hidden redacted".split()
)
_PASSWORD_SYMBOL = re.compile(r"[!@#$%^&*?]")
_NOTATION = re.compile(r"[\\/]|%[\d.]*[a-z_]|[@^]\d{1,3}$|^\*|\*[._]|_.*\*$")  # a format, recall@10, a glob
_FILE_NAME = re.compile(r"\w\.(?:[a-z][a-z0-9]{0,4}|safetensors|parquet|tfrecord|JPE?G|PNG)(?::\d+)*[.:]?$")
_FOLDER = re.compile(r"(?:^|/)\.?(?:[a-z]{3,}|[A-Z][a-z]{3,})(?:[_.-][\w.-]*|\d*)/|/[a-z]{4,}$")


def is_secret(value: str, secrecy: Secrecy) -> bool:
    """Whether a value is a secret, under a name that says so much."""
    if not (secrecy and value) or HIDDEN in value or value.lower().strip(".:[]") in _SAYS_NOTHING:
        return False
    if _FIGURE.fullmatch(value) or _PLACEHOLDER.fullmatch(value):
        return False
    if is_path(value) and is_plain(value):
        return False
    return secrecy == Secrecy.CERTAIN or (len(value) >= SHORTEST_SECRET and not is_plain(value))


def is_plain(value: str) -> bool:
    """Whether it is made of words, numbers and short terms such as `top1`."""
    if _PASSWORD_SYMBOL.search(value) and " " not in value:
        return False
    runs = _RUN.findall(value)
    if sum(bool(_DIGITS_INSIDE.search(each)) for each in runs) > 1:  # a key in groups: 4F7K-9Q2M-X8C1
        return False
    return all(len(each) < SHORTEST_SECRET or each.isdigit() or (each.isalpha() and _is_name(each)) for each in runs)


def is_random(value: str) -> bool:
    """Whether it is, for the most part, no word of any language. `resnet50` is one."""
    runs = _RUN.findall(_SIZES.sub(" ", value))
    if any(len(each) >= SHORTEST_RANDOM and not each.isdigit() and not _is_name(each) for each in runs):
        return True
    return sum(len(each) >= 4 and bool(_DIGITS_INSIDE.search(each)) and not _is_name(each) for each in runs) > 2


def is_hash(value: str) -> bool:
    """A commit, a checksum or a UUID. Some keys look just the same, and only their name tells them apart."""
    return bool(_HEX.fullmatch(value))


def is_path(word: str) -> bool:
    return "://" not in word and bool(_FILE_NAME.search(word) or _FOLDER.search(word))


def is_like_a_password(word: str) -> bool:
    """As people make them to satisfy a form: with a letter, a digit and a symbol."""
    has_all = _PASSWORD_SYMBOL.search(word) and re.search(r"\d", word) and re.search(r"[A-Za-z]{3}", word)
    return bool(has_all) and len(word) >= SHORTEST_RANDOM and not _NOTATION.search(word)


def _is_name(run: str) -> bool:
    if len(_DIGITS_INSIDE.findall(run)) > 2 or is_hash(run):
        return False
    pieces = _LETTERS.findall(run)
    words = [
        each
        for each in pieces
        if 3 <= len(each) <= LONGEST_WORD and _VOWEL.search(each) and not _UNSPEAKABLE.search(each)
    ]
    # Many short words in a row are chance as well.
    parts = len(pieces) + len(re.findall(r"\d+", run))
    is_choppy = parts > 5 and len(run) < 3 * parts
    return not is_choppy and sum(map(len, words)) >= SYLLABLES_IN_A_NAME * sum(map(len, pieces))
