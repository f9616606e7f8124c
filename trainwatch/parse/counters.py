"""Step counters and progress bars in a line of output."""

import re
from typing import NamedTuple

LARGEST_COUNT = 10**9  # above it: a timestamp or an id

_NAMES = r"(?:global[_ ]?)?(?:time)?steps?|iter(?:ation)?s?|it|updates?|batch(?:es)?|episodes?|epochs?|ep|round"
_NAMED = re.compile(
    rf"""(?<![a-z/])(?<!per_)({_NAMES})(?:_?(?:idx|num|id))?["']?\s{{0,3}}[:=#|]?\s{{0,12}}[\[(]?\s{{0,8}}"""
    r"(\d[\d,]{0,14}(?:\.\d+)?)(?![\d.]*\s?(?:ms|s|sec|%)(?![a-z]))"
)
_BAR = re.compile(r"(?<![\w.])(\d[\d.]{0,12})([kmgt]?)(?:/(\d[\d.]{0,12}[kmgt]?)|[a-z]{1,12})? \[\d+:\d\d")
_FRACTION = re.compile(r"[\[(]\s*(\d{1,9})\s*/\s*(\d{1,9})\s*[\])]|^\s*(\d{1,9})/(\d{1,9}) [\[━─]")
_WAITING = re.compile(
    r"retr(?:y|ies|ied)|attempt|try(?:ing)? again|waiting|\bwait\b|heartbeat|alive|watchdog|\bpoll|reconnect|\bstill\b"
    r"|not (?:ready|yet|found|available)|timed out|refused"
)
_SETTING = re.compile(r"(?:max|num|total|n|warmup|log|logging|save|eval|accumulation|every|start)[_ -]$")
_NOT_TRAINING = re.compile(r"\b(?:val|valid\w*|eval\w*|test\w*|sanity|load\w*|download\w*|map)(?:\b|_)")
_SCALE = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}


class Reading(NamedTuple):
    name: str  # the same for every line of one counter
    values: tuple[float, ...]
    step: float  # the finest of them
    training: bool  # it is a training step, and not just any work
    with_loss: bool
    midway: bool  # a bar that has begun and is not full


def read_counter(line: str) -> Reading | None:
    text = line[:400].lower()
    with_loss = "loss" in text
    if not with_loss and _WAITING.search(text):
        return None
    counts = {
        match[1]: value
        for match in _NAMED.finditer(text)
        if (value := float(match[2].replace(",", ""))) < LARGEST_COUNT
        and not _SETTING.search(text[max(0, match.start() - 14) : match.start()])
    }
    named = bool(counts)
    midway = False
    if bar := _BAR.search(text):
        try:
            counts[f"bar of {bar[3]}"] = float(bar[1]) * _SCALE[bar[2]]
            midway = float(bar[1]) > 0 and bar[1] + bar[2] != bar[3]
        except ValueError:
            return None
    elif fraction := _FRACTION.search(text):
        done, total = (int(each) for each in fraction.groups() if each)
        if done <= total:
            counts[f"of {total}"] = done
    if not counts:
        return None
    finest = [value for name, value in counts.items() if not name.startswith(("ep", "round"))] or [*counts.values()]
    training = with_loss or ((named or "train" in text) and not _NOT_TRAINING.search(text))
    return Reading(" ".join(counts), tuple(counts.values()), finest[-1], training, with_loss, midway)
