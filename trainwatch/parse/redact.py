"""Hides secrets. Text passes through here before it becomes a record.

The engine sees only what comes out, so that a replay agrees with the run. Therefore nothing that it reads may change:
a frame's file and function are left as they are, and so is a word or a number that a detector makes use of.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from urllib.parse import unquote

from trainwatch.parse.secrets import arguments, assignments, forms, literals, names
from trainwatch.parse.secrets.names import is_secret_name, secrecy_of_setting
from trainwatch.parse.secrets.spans import HIDDEN, Span, hide
from trainwatch.parse.secrets.values import SHORTEST_SECRET, is_path, is_random, is_secret

__all__ = ["HIDDEN", "Redactor", "is_secret_name", "redactor_for", "secrets_in"]

MAX_KNOWN_SECRETS = 256  # Every line is searched for each of them.

# Streams share one redactor and their lines interleave, so a line of source is known by its own form: it is indented,
# stands in the gutter of rich or IPython, or begins as a statement does. A launcher's prefix may come first.
_SOURCE_LINE = re.compile(
    r"""(?:\[[\w,]+\](?:<std\w+>)?:|\ *\d+:|\(\w[^)]{0,80}\)|[\w.-]+:\ \[rank\d+\]:|\d{4}-\S+Z)?
    (?:\ \ |\t|\ ?│|\ ?-+>\ \d|\ ?[\w.]+(?:\[[^\]]*\])?(?:\(|\ =\ |:\ \w+\ =\ )|(?:return|with|if|for|assert)\ )""",
    re.VERBOSE,
)
# This matches a frame as Python, faulthandler, IPython and rich print it.
_FRAME = re.compile(r"""File ["“].+?["”], line \d+(?:,? in \S+)?|(?<!\S)\S+\.py:\d+,? in [\w.<>]+""")
_MAY_HOLD_A_LITERAL = re.compile(r"""["'#]|[A-Za-z0-9]{12}""")
_WORDS_OR_NUMBER = re.compile(r"[A-Za-z_/ -]+|[\d.]+|.*(?i:loss).*")
_NOT_IN_A_PATH = re.compile(r"""[\s'"=,;:()\[\]{}<>]""")


def secrets_in(url: str) -> list[str]:
    """Returns what has to be hidden of a webhook's URL: all of it, its password, and any part like a token."""
    password = re.findall(r"://[^/:@]*:([^/]+)@", url)
    tokens = [part for part in re.split(r"[/:@?&=]", url) if re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[\w%-]{10,}", part)]
    return [url, *password, *map(unquote, password), *tokens]


class Redactor:
    """Hides what has the form of a secret, and any value that was given to the job under a secret's name."""

    def __init__(self) -> None:
        self.known: tuple[str, ...] = ()  # It is replaced as a whole, since several threads read it.

    def learn(self, values: Iterable[str]) -> None:
        """Hides these values from now on, wherever they appear."""
        lines = {line for value in values for line in value.splitlines() if len(line) >= SHORTEST_SECRET}
        if lines - set(self.known):
            self.known = tuple(sorted({*self.known, *lines}, key=len, reverse=True)[:MAX_KNOWN_SECRETS])

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        """Learns the values of secret variables, and the passwords in any variable's URLs."""
        self.learn(value for name, value in environment.items() if is_secret(value, secrecy_of_setting(name)))
        values = " ".join(environment.values())
        self.learn(values[span.start : span.end] for span in forms.in_urls(values))

    def command(self, words: Sequence[str]) -> list[str]:
        """Returns a command with its secrets hidden. It learns them too, since a job often prints its arguments."""
        shown = list(words)
        for index, start in arguments.among_words(words):
            self.learn([words[index][start:]])
            shown[index] = words[index][:start] + HIDDEN
        for word in shown:  # A word may be a whole script, as after `sh -c`.
            self.learn(word[span.start : span.end] for span in [*forms.in_urls(word), *_named_in(word)])
        return [self.text(word) for word in shown]

    def text(self, text: str) -> str:
        """Returns the text with its secrets hidden. It runs on every line of output."""
        spans = [*forms.by_form(text), *_named_in(text)]
        for secret in self.known:
            if secret in text:
                spans += _places_of(secret, text)
        if _SOURCE_LINE.match(text) and _MAY_HOLD_A_LITERAL.search(text):
            spans += literals.in_torn_line(text)
        return hide(text, _harmless_to_hide(text, spans)) if spans else text


def redactor_for(urls: Iterable[str], environment: Mapping[str, str]) -> Redactor:
    """Returns a redactor that knows the secrets in the notification URLs and in the job's environment."""
    redactor = Redactor()
    redactor.learn_environment(environment)
    redactor.learn(secret for url in urls for secret in secrets_in(url))
    return redactor


def _named_in(text: str) -> Iterator[Span]:
    """Yields the secrets that a name or a flag gives away."""
    lower = text.lower()
    has_name = names.HINT.search(lower)
    if has_name:
        yield from assignments.after_names(text)
    if has_name or ("-" in text and arguments.HINT.search(lower)):
        yield from arguments.in_command_text(text)
    if has_name and "auth=(" in text:  # This may be in a repr, which need not begin its line.
        yield from literals.in_code(text)


def _places_of(secret: str, text: str) -> Iterator[Span]:
    """Yields the places where a known secret stands for itself.

    A password such as `postgres` is also a folder, a part of longer names, and a word in the job's messages.
    """
    is_unique = is_random(secret) or "://" in secret
    is_word = not is_unique and bool(_WORDS_OR_NUMBER.fullmatch(secret))
    for match in re.finditer(re.escape(secret), text):
        start, end = match.span()
        left, right = _NOT_IN_A_PATH.split(text[:start])[-1], _NOT_IN_A_PATH.split(text[end:])[0]
        may_be_in_a_path = (left or right) and not left.startswith("//")
        if not is_unique and may_be_in_a_path and is_path(left + secret + right):
            continue
        if is_word and (re.search(r"[\w.]$", left) or re.match(r"[\w(]|\.\w", text[end:])):
            continue
        yield Span(start, end, is_doubtful=is_word)


def _harmless_to_hide(text: str, spans: list[Span]) -> list[Span]:
    """Returns the spans that can be hidden without changing what the detectors read in the text."""
    for frame in _FRAME.finditer(text):
        spans = [span for span in spans if span.end <= frame.start() or span.start >= frame.end()]
    chosen = [span for span in spans if not span.is_doubtful]
    if doubtful := [span for span in spans if span.is_doubtful]:
        from trainwatch.parse.secrets import needed

        meaning = needed.read_in(hide(text, chosen))
        for span in doubtful:
            if needed.read_in(hide(text, [*chosen, span])) == meaning:
                chosen.append(span)
    return chosen
