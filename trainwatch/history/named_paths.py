"""Keeps the paths that the job says it has saved to, which tell a search for checkpoints where to look."""

import re
from collections.abc import Sequence

from trainwatch.history.bounded import BoundedDict

PATHS_KEPT = 32  # This bounds the memory.

_SAYS_SAVED = re.compile(r"(?i)sav|writ|wrote|checkpoint|ckpt")
_SAYS_LOADED = re.compile(r"(?i)\bload|resum|restor")
_WORD = re.compile(r"[^\s'\"`(),:;\[\]]+")
_IS_RATE_OR_COUNT = re.compile(r"[\w.]*/(?:[\d.]+|s|it|step)")  # A progress bar has these, as in 3/10 and 5it/s.


class NamedPaths:
    def __init__(self) -> None:
        self._printed: BoundedDict[str, None] = BoundedDict(PATHS_KEPT)

    def read(self, line: str) -> None:
        if "/" in line and _SAYS_SAVED.search(line) and not _SAYS_LOADED.search(line):
            for word in _WORD.findall(line):
                if "/" in word and (_SAYS_SAVED.search(word) or not _IS_RATE_OR_COUNT.fullmatch(word)):
                    self._printed[word.rstrip(".")] = None

    def beside(self, command: Sequence[str]) -> tuple[str, ...]:
        """Returns the words of the command and of the output that may be paths."""
        # An option's value may follow an equals sign, and a shell's script is one word.
        arguments = [word.split("=", 1)[-1] for argument in command[1:] for word in argument.split()]
        return (*(word for word in arguments if word and not word.startswith("-")), *self._printed)
