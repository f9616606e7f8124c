"""Reads what a job says about the size of its work. When that changes, its step time may rightly change too."""

import re

MAX_FROZEN_LAYERS_CHARS = 16  # The value only has to differ from the last one.

# Most lines hold none of these, and then skip the slower patterns.
_HINT = re.compile(r"size|sz\b|len|resol|resiz|px|stage|phase|trial|fold|model|fr[eo]+z|accum|\bbs\b|\dx\d")
_SIZES = {
    "batch size": r"batch[ _-]?size|\bbsz?\b",
    "input size": r"(?:image|img|input|crop|patch|frame)[ _-]?(?:size|sz)|imgsz|resolution|resiz\w+",
    "sequence length": r"(?:seq(?:uence)?|context|ctx|max)[ _-]?len(?:gth)?|block[ _-]size",
    "accumulation": r"accum\w*(?:[ _-]steps)?",
    "stage": r"\b(?:stage|phase|trial|fold)",
}
# The new value is the last: "from 32 to 64", "32 -> 64".
_VALUE = r"[^\w\n]{0,4}(?:(?:is|now|of|set|from|to|[a-z]+ed|[a-z]+ing|images?|inputs?) ){0,3}"
_VALUE += r"(?:\d[\d,]*(?:x\d+)? ?(?:to|->|→) ?)?(\d{1,3}(?:,\d{3}){1,2}(?!\d)|\d{1,7})(?![\d.]*[e.]-?\d)"
_PATTERNS = {name: re.compile(rf"(?i)(?:{words}){_VALUE}") for name, words in _SIZES.items()}
_PIXELS = re.compile(r"(?i)(?<![\w.])(\d{2,4})(?: ?px\b|[x\u00d7]\d{2,4}\b)")
_MODEL = re.compile(r"(?i)\b(?:training|fitting) model:? ([\w./-]{1,60})")
_WORDS_OF_A_SWEEP = ("trial", "fold", "run", "seed", "model", "experiment", "config")
_MEMBER_OF_A_SWEEP = re.compile(
    rf"\b(?:{'|'.join(_WORDS_OF_A_SWEEP)})[ _]?[:=#]? ?#?\d+(?![.\w])"
    r"|\b(?:training|fitting) model:? [\w./-]{1,60}"
)
_FREEZES = re.compile(r"(?i)\b(un)?fr(?:eez|oz)")


def announced_in(line: str) -> dict[str, str]:
    """Returns the sizes that a line announces, such as {"batch size": "64"}."""
    if not _HINT.search(line.lower()):
        return {}
    matches = {name: pattern.search(line) for name, pattern in _PATTERNS.items()}
    announced = {name: match[1].replace(",", "") for name, match in matches.items() if match}
    if "input size" not in announced and (pixels := _PIXELS.findall(line)):
        announced["input size"] = pixels[-1]
    if model := _MODEL.search(line):
        announced["model"] = model[1]
    if _FREEZES.search(line):
        announced["frozen layers"] = "".join(re.findall(r"(?i)unfr|\d+", line))[:MAX_FROZEN_LAYERS_CHARS]
    return announced


def model_named_in(line: str) -> str:
    """Returns which model of a sweep the line is about, such as "fold 2", or "" if it does not say."""
    text = line.lower()
    # A search for a piece of text is far quicker than the pattern.
    return " ".join(_MEMBER_OF_A_SWEEP.findall(text)) if any(word in text for word in _WORDS_OF_A_SWEEP) else ""
