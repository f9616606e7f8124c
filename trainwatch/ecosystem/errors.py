"""Says what the text of an error means."""

import re
from functools import cache, lru_cache

from trainwatch.ecosystem.catalog import all_software, any_of, captured
from trainwatch.ecosystem.signatures import Signature
from trainwatch.ecosystem.system import linux
from trainwatch.ecosystem.tags import ErrorTopic

# While a failed job lingers, the errors of all its ranks are looked up again at each tick.
TEXTS_CACHED = 1024


@lru_cache(maxsize=TEXTS_CACHED)
def signature_of(text: str) -> Signature | None:
    """Returns the signature with the highest priority among those that match the text."""
    for pattern, signature in _by_priority():
        if pattern.search(text):
            return signature
    return None


def signal_in(text: str) -> int | None:
    """Returns the number of the signal that an error says a process died of."""
    match = _signal_mention().search(text)
    return linux.signal_number(captured(match)) if match else None


def topic_of(text: str) -> ErrorTopic | None:
    """Returns the resource that an error seems to be about, going by single words."""
    return next((topic for topic in ErrorTopic if _topic_words(topic).search(text)), None)


@cache
def _by_priority() -> list[tuple[re.Pattern[str], Signature]]:
    """Returns all known errors in the order in which they are tried.

    Among errors of one priority, a sure one comes first, and then the earlier one in its file. The pattern itself
    breaks the remaining ties, so that the names of the files play no part.
    """
    known = sorted(
        (signature.priority, not signature.sure, position, pattern, signature)
        for software in all_software()
        for position, (pattern, signature) in enumerate(software.errors.items())
    )
    return [(re.compile(pattern, re.MULTILINE), signature) for *_, pattern, signature in known]


@cache
def _signal_mention() -> re.Pattern[str]:
    return any_of(pattern for software in all_software() for pattern in software.signal_mentions)


@cache
def _topic_words(topic: ErrorTopic) -> re.Pattern[str]:
    return any_of(pattern for software in all_software() for pattern in software.error_topics.get(topic, ()))
