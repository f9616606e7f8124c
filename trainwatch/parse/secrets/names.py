"""Decides from a name whether its value is a secret."""

import enum
import re
from functools import lru_cache


class Secrecy(enum.IntEnum):
    """How sure a name makes it that its value is a secret."""

    NONE = 0
    POSSIBLE = 1  # `key` and `token` just as often name a metric or a piece of text, so the value decides.
    CERTAIN = 2


# Most lines of output hold none of these, and are then spared the slow patterns. It is for text in lower case.
HINT = re.compile(
    r"token(?!iz|s)|secret|pass|pw|pin(?!g)|otp|auth|cred|cookie|sig(?!m)|key|hook|dsn|_pat\b|login|bearer"
)

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SERVICES = "api|access|secret|private|auth|account|license|wandb|hf|hub|bot|github|gitlab|refresh|session|bearer"
_CERTAIN = re.compile(
    r"passw(?:or)?ds?\b|passphrase|passcode|secrets?\b|credentials?\b|authorization|cookies?\b|webhook(?: url)?"
    rf"|\b(?:{_SERVICES}) ?(?:keys?(?: id)?|token)\b|\b(?:db|user|admin|root|smtp|mail|ftp|proxy|ssh) ?(?:pass|pwd?)\b"
)
_POSSIBLE = re.compile(r"token\b|key\b|signature|\b(?:pass|pwd?|pin|otp|auth|sig|dsn|pat|creds?)\b")
# HF_TOKEN_WRITE holds a secret. TOKEN_FILE and pin_memory only say something about one, or about something else.
_ABOUT = set(
    "file path dir name names id ids idx index len length size count limit type drop dropout sock rate mask acc "
    "memory error exception env var stdin".split()
)
_ORDINARY = re.compile(
    r"loss|\b(?:eos|bos|pad|unk|sep|cls|mask|per|next|last) token$|\b(?:cache|sort|primary|public|idempotency) key$"
)


@lru_cache(maxsize=512)
def secrecy_of(name: str) -> Secrecy:
    """Returns the secrecy of a flag, a variable, a key or a header, in any case and with any separators."""
    words = " ".join(_WORD.findall(name)).lower()
    if name in ("PWD", "OLDPWD") or _ORDINARY.search(words):
        return Secrecy.NONE
    for pattern, secrecy in [(_CERTAIN, Secrecy.CERTAIN), (_POSSIBLE, Secrecy.POSSIBLE)]:
        if matches := list(pattern.finditer(words)):
            after = words[matches[-1].end() :].split()
            if len(after) <= 1 and not _ABOUT.intersection(after):
                # In `secret_mode` the last word may be what the name is about. In DB_PASSWORD_PROD it hardly is.
                return secrecy if not after or name.isupper() else Secrecy.POSSIBLE
    return Secrecy.NONE


def secrecy_of_setting(name: str) -> Secrecy:
    """Returns the secrecy of a name in a command, the environment or code, where a bare `token` is a credential."""
    secrecy = secrecy_of(name)
    is_bare = name.lstrip("-").lower() in ("token", "pin", "pass", "pwd", "otp") or name.endswith(("_TOKEN", "_PASS"))
    return Secrecy.CERTAIN if secrecy and is_bare else secrecy


def is_secret_name(name: str) -> bool:
    return secrecy_of(name) > Secrecy.NONE
