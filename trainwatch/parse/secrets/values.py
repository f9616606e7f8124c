"""Decides what a value looks like: words, a number, a path, or something that a machine drew at random."""

import re

from trainwatch.parse.secrets.names import Secrecy
from trainwatch.parse.secrets.spans import HIDDEN

# A shorter value is hidden only beside a certain name. Hiding it everywhere would blank out ordinary text.
SHORTEST_SECRET = 6
# These limits are our choices. Lower ones hide more keys, and also more names of models and files.
SHORTEST_RANDOM = 8
SHORTEST_KEY_GROUP = 4
MAX_KEY_GROUPS_IN_A_NAME = 2
MAX_INNER_NUMBERS_IN_A_NAME = 2
MAX_SHORT_PARTS_IN_A_NAME = 5
SHORTEST_WORD = 3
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
_NOTATION = re.compile(r"[\\/]|%[\d.]*[a-z_]|[@^]\d{1,3}$|^\*|\*[._]|_.*\*$")  # Formats, recall@10 and globs.
_FILE_NAME = re.compile(r"\w\.(?:[a-z][a-z0-9]{0,4}|safetensors|parquet|tfrecord|JPE?G|PNG)(?::\d+)*[.:]?$")
_FOLDER = re.compile(r"(?:^|/)\.?(?:[a-z]{3,}|[A-Z][a-z]{3,})(?:[_.-][\w.-]*|\d*)/|/[a-z]{4,}$")


def is_secret(value: str, secrecy: Secrecy) -> bool:
    """Decides whether a value is a secret, given the secrecy of its name."""
    if not (secrecy and value) or HIDDEN in value or value.lower().strip(".:[]") in _SAYS_NOTHING:
        return False
    if _FIGURE.fullmatch(value) or _PLACEHOLDER.fullmatch(value):
        return False
    if is_path(value) and is_plain(value):
        return False
    return secrecy == Secrecy.CERTAIN or (len(value) >= SHORTEST_SECRET and not is_plain(value))


def is_plain(value: str) -> bool:
    """Decides whether a value is made of words, numbers and short terms such as `top1`."""
    if _PASSWORD_SYMBOL.search(value) and " " not in value:
        return False
    runs = _RUN.findall(value)
    runs_with_digits_inside = [run for run in runs if _DIGITS_INSIDE.search(run)]
    if len(runs_with_digits_inside) > 1:  # This is a key in groups, such as 4F7K-9Q2M-X8C1.
        return False
    return all(len(run) < SHORTEST_SECRET or run.isdigit() or (run.isalpha() and _is_name(run)) for run in runs)


def is_random(value: str) -> bool:
    """Decides whether a value is mostly not words of any language. A name such as `resnet50` counts as a word."""
    runs = _RUN.findall(_SIZES.sub(" ", value))
    if any(len(run) >= SHORTEST_RANDOM and not run.isdigit() and not _is_name(run) for run in runs):
        return True
    groups = [
        run for run in runs if len(run) >= SHORTEST_KEY_GROUP and _DIGITS_INSIDE.search(run) and not _is_name(run)
    ]
    return len(groups) > MAX_KEY_GROUPS_IN_A_NAME


def is_hash(value: str) -> bool:
    """Decides whether a value looks like a commit, a checksum or a UUID. Only its name can show that it is a key."""
    return bool(_HEX.fullmatch(value))


def is_path(word: str) -> bool:
    return "://" not in word and bool(_FILE_NAME.search(word) or _FOLDER.search(word))


def is_like_a_password(word: str) -> bool:
    """Decides whether a word has letters, a digit and a symbol, as sign-up forms demand of a password."""
    has_all = _PASSWORD_SYMBOL.search(word) and re.search(r"\d", word) and re.search(r"[A-Za-z]{3}", word)
    return bool(has_all) and len(word) >= SHORTEST_RANDOM and not _NOTATION.search(word)


def _is_name(run: str) -> bool:
    """Decides whether a run of letters and digits is mostly syllables, as a name that a person chose is."""
    if len(_DIGITS_INSIDE.findall(run)) > MAX_INNER_NUMBERS_IN_A_NAME or is_hash(run):
        return False
    pieces = _LETTERS.findall(run)
    words = [
        piece
        for piece in pieces
        if SHORTEST_WORD <= len(piece) <= LONGEST_WORD and _VOWEL.search(piece) and not _UNSPEAKABLE.search(piece)
    ]
    # Many short parts in a row are a sign of chance too.
    parts = len(pieces) + len(re.findall(r"\d+", run))
    is_choppy = parts > MAX_SHORT_PARTS_IN_A_NAME and len(run) < SHORTEST_WORD * parts
    return not is_choppy and sum(map(len, words)) >= SYLLABLES_IN_A_NAME * sum(map(len, pieces))
