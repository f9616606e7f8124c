"""The one definition of a secret. Text passes through here before it becomes a record."""

import re
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import unquote

HIDDEN = "[hidden]"
SHORTEST_KNOWN_SECRET = 6  # shorter values, such as "true", would blank out ordinary text
MAX_KNOWN_SECRETS = 256

_NAME = (
    r"(?:token|secret|passw(?:or)?d|passphrase|passcode|(?<![a-z])(?:pass|pwd|pin|otp|auth)|credentials?|cookie"
    r"|authorization|signature|(?<![a-z])sig|(?:api|access|secret|private|auth|account|license|wandb)[_-]?key(?:_id)?)"
)
# HF_TOKEN_WRITE and API_KEYS hold secrets; TOKEN_FILE and max_tokens do not.
_NOT_THE_SECRET = r"file|path|dir|name|ids?\b|len|size|count|limit|type|drop|sock|rate|mask|loss|acc"
_SUFFIX = rf"(?:(?<=key)s|\d{{1,2}}|[_-](?!{_NOT_THE_SECRET})[a-z\d]{{1,12}})?"
_SECRET_NAME = re.compile(rf"(?i)(?:{_NAME}|[_-]key|^-*key|webhook(?:_url)?|_dsn|_pat){_SUFFIX}$")
_ORDINARY_NAME = re.compile(r"(?i)^PWD$|(?:eos|bos|pad|unk|sep|cls|mask|per|next|last)[_-]token$")
_ASSIGNED = re.compile(
    rf"""(?i)((?<!ward )(?:{_NAME}|[a-z]_key){_SUFFIX}["']?\]?\s{{0,40}}(?:[:=|]|\sis\b)\s{{0,40}}"""
    r"""(?:(?:bearer|basic|token)\s)?)(b?"[^"]*"|b?'[^']*'|[^\s,;&]+)"""
)
_FLAG = re.compile(rf"""(?i)(--[\w-]{{0,40}}{_NAME}{_SUFFIX}\s+)("[^"]*"|'[^']*'|[^\s-]\S*)""")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,200}:)[^\s/]{1,500}(?=@)|(://)[^\s/:@]{16,500}(?=@)")
_KNOWN_FORM = re.compile(
    r"\b(?:(?:hf|gh[pousr]|github_pat|wandb_v1)_\w{16,}|(?:sk|glpat|xox[a-z])-[\w-]{16,}|A[KS]IA[A-Z0-9]{16}"
    r"|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)|(?<=[Bb]earer )[\w.~+/=-]{8,}"
    r"|(?<=hooks\.slack\.com/)\S+|(?<=/api/webhooks/)\S+"
)
_KEY_BLOCK_LINE = re.compile(r"(?!/)(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+/]{60,76}={0,2}")
_LONG_WORD = re.compile(r"[A-Za-z0-9+]{32,}={0,2}")
# Most lines hold neither, and are then spared the slow patterns.
_HAS_A_NAME = re.compile(r"token(?!s|iz)|secret|pass|pwd|pin(?!g)|otp|auth|cred|cookie|sig(?!m)|key")
_HAS_A_FORM = re.compile(r"[\w+-]{12}|earer |hooks")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _ORDINARY_NAME.search(name)


def secrets_in(url: str) -> list[str]:
    password = re.findall(r"://[^/:@]*:([^/]+)@", url)
    tokens = [each for each in re.split(r"[/:@?&=]", url) if re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[\w%-]{10,}", each)]
    return [url, *password, *map(unquote, password), *tokens]


class Redactor:
    """Hides what has the form of a secret, and any value that was given to the job under a secret's name."""

    def __init__(self) -> None:
        self.known: tuple[str, ...] = ()  # replaced whole, since several threads read it

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        self.learn(value for name, value in environment.items() if is_secret_name(name))
        self.learn(
            each[0][len(each[1] or each[2]) :] for each in _URL_PASSWORD.finditer(" ".join(environment.values()))
        )

    def command(self, words: Sequence[str]) -> list[str]:
        shown = []
        for before, word in zip(["", *words], words, strict=False):
            name, equals, value = word.partition("=")
            if before.startswith("-") and "=" not in before and is_secret_name(before) and not word.startswith("--"):
                self.learn([word])
                word = HIDDEN
            elif before in ("-u", "--user") and ":" in word:
                self.learn([word.partition(":")[2]])
                word = f"{word.partition(':')[0]}:{HIDDEN}"
            elif equals and " " not in name and is_secret_name(name):
                self.learn([value])
                word = f"{name}={HIDDEN}"
            else:  # such as the script of `sh -c`
                self.learn(each[2].strip("'\"") for each in _FLAG.finditer(word))
            shown.append(word)
        return [self.text(word) for word in shown]

    def text(self, text: str) -> str:
        for secret in self.known:
            text = text.replace(secret, HIDDEN)
        if "://" in text:
            text = _URL_PASSWORD.sub(lambda match: (match[1] or match[2]) + HIDDEN, text)
        if _HAS_A_FORM.search(text):
            text = HIDDEN if _KEY_BLOCK_LINE.fullmatch(text) else _KNOWN_FORM.sub(HIDDEN, text)
            text = _LONG_WORD.sub(lambda match: HIDDEN if _looks_random(match[0]) else match[0], text)
        if _HAS_A_NAME.search(text.lower()):
            text = _ASSIGNED.sub(rf"\1{HIDDEN}", _FLAG.sub(rf"\1{HIDDEN}", text))
        return text

    def learn(self, values: Iterable[str]) -> None:
        lines = {line for value in values for line in value.splitlines() if len(line) >= SHORTEST_KNOWN_SECRET}
        if lines - set(self.known):
            self.known = tuple(sorted({*self.known, *lines}, key=len, reverse=True)[:MAX_KNOWN_SECRETS])


def _looks_random(word: str) -> bool:
    """Keys mix letters and digits throughout. Long class names do not."""
    return len(re.findall(r"\d+", word)) >= 4
