"""Receives what the probe sends through its pipe. A message is one line of JSON: a topic, a pid and the content."""

import contextlib
import json
import os
import threading
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import TypeVar

import msgspec

READ_BYTES = 1 << 18  # This is all that the pipe holds.
MESSAGES_KEPT = 512  # This bounds the memory for a topic that is seldom asked for.

Content = TypeVar("Content")


class ProbeMessages:
    """Sorts the messages by topic. Nothing in them is redacted yet. Any thread may take some, and none ever waits."""

    def __init__(self, fd: int) -> None:
        os.set_blocking(fd, False)
        self._fd = fd
        self._lock = threading.Lock()
        self._by_topic: dict[str, deque[tuple[int, object]]] = defaultdict(lambda: deque(maxlen=MESSAGES_KEPT))

    def take(self, topic: str, content_type: type[Content]) -> list[tuple[int, Content]]:
        """Returns the topic's new messages, oldest first, each with the pid of its sender."""
        with self._lock:
            self._receive()
            messages = self._by_topic.pop(topic, ())
        return [(pid, msgspec.convert(content, content_type)) for pid, content in messages]

    def has_any(self, topics: Iterable[str]) -> bool:
        with self._lock:
            self._receive()
            return not self._by_topic.keys().isdisjoint(topics)

    def add(self, lines: bytes) -> None:
        """Takes in messages that have come by another way than the pipe."""
        with self._lock:
            self._sort(lines)

    def _receive(self) -> None:
        try:
            lines = os.read(self._fd, READ_BYTES)
        except BlockingIOError:
            return
        if lines:
            self._sort(lines)

    def _sort(self, lines: bytes) -> None:
        for line in lines.split(b"\n"):
            with contextlib.suppress(ValueError):  # The line is empty, or the pipe was too full for all of it.
                topic, pid, content = json.loads(line)
                self._by_topic[topic].append((pid, content))
