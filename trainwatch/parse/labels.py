"""Decides what each number in a line is, from the text in front of it, its label.

Lines that differ only in their numbers share one layout, so this work is cached.
"""

import re
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from trainwatch.parse.adversarial import is_adversarial, names_a_reward

BAR = "¦"  # This stands for the drawn part of a progress bar.
FRACTION = "of"  # This is the name of a counter that has no word of its own, such as `[20/391]`.

MAX_NAME_CHARS = 80  # Only the end of a long label can be the name of a number.
LAYOUTS_CACHED = 256  # A job prints few kinds of line again and again.


class _Precedence(IntEnum):
    """Of several counters in one line, the one with the lowest value is the step."""

    GLOBAL_STEP = 0
    STEP = 1
    STEP_SYNONYM = 2
    BATCH = 3
    FRACTION = 4
    EPISODE = 5


_WRAPPER = re.compile(
    r"(?:<?tf\.tensor.*numpy=|(?:tf\.)?tensor\(|\w*array\(|np\.\w+\(|\b(?:is|was|of)\b|[\s:=\"'\[(#|])+$"
)
_UNIT = re.compile(r"\s?\([a-z/% ]*\)$")
_UNIT_BEFORE = re.compile(r"^[a-z]+")
_SEPARATOR = re.compile(rf"[|,;{{}}()\[\]:\"'{BAR}\t]| - |\. ")
_IS_TIME_OR_SHARE = re.compile(r"\s?(?:ms|s|secs?|seconds|%)(?![a-z_])")
_WORD = re.compile(r"[a-z]+")
_SOURCE_PATH = re.compile(r"\S*(?:/\S*/|\.py\b)\S*")
_GRADIENT_NORM = re.compile(r"grad\w*[ _/.-]?(?:l?2[ _.]?)?norm(?:[_/](?:total|global))?$|g_?norm$|^(?:total_)?norm$")
_LEARNING_RATE = re.compile(r"(?<![a-z])(?:lrs?|learning[ _-]?rates?)(?![a-z])")
# Beside one of these words a number only shapes the schedule, as in `min_lr` and `lr_decay`.
_OF_A_SCHEDULE = re.compile(r"min|final|end|init|start|warm|decay|gamma|factor|mult|scale|ratio|drop|step|epoch|iter")
_EVALUATION_SETTING = re.compile(r"(?:eval|test|val)\w*[_-]\w+s\W*$")

_STEP_WORDS = {
    **dict.fromkeys(["step", "iter", "iteration", "itr", "updates"], _Precedence.STEP),
    **dict.fromkeys(
        ["steps", "timestep", "timesteps", "iters", "iterations", "it", "update"], _Precedence.STEP_SYNONYM
    ),
    **dict.fromkeys(["batch", "batches"], _Precedence.BATCH),
    **dict.fromkeys(["episode", "episodes"], _Precedence.EPISODE),
}
_GLOBAL_STEP_NAMES = (["num", "updates"], ["global", "step"], ["total", "timesteps"])
_COUNTER_SUFFIXES = ("idx", "id", "num", "no")
# Beside one of these words a number is a setting, as in `max_steps`, and no counter.
_SETTING = set(
    "max num number total n warmup log logging save every start per best accumulation skipped nan last decay for "
    "time micro min end".split()
)
EVALUATION = set(
    "val valid validation validating validate eval evaluation evaluating evaluate test testing dev sanity "
    "predicting inference".split()
)
_TRAINING = {"train", "training"}
_CHORES = set(
    "best saving saved loading loaded load download downloading map resuming namespace tokenizing generating packing "
    "truncating preprocessing".split()
)
# With these chores, even a loss in the line is not that of a training step.
_CHORES_THAT_QUOTE_A_LOSS = {"best", "namespace", "saving", "saved"}
_AVERAGES = {"averaged", "average", "avg", "mean"}
_OF_THE_TOTAL_LOSS = {"total", "train", "training", "lm", "batch"}
# Beside one of these words a "loss" is something else, as in `loss scale` and `packet loss`.
_NO_LOSS = set(
    "scale scaler scaling weight weights best min max lowest coef lambda factor type fn delta threshold patience "
    "prev previous time std py packet target".split()
)
_METRICS = {"loss", "acc", "accuracy", "ppl", "error", "score", "auc", "f", "mae", "mse", "iou", "dice", "runtime"}
_WAITING = re.compile(
    r"retr(?:y|ies|ied)|attempt|try(?:ing)? again|waiting|\bwait\b|heartbeat|alive|watchdog|\bpoll|reconnect|\bstill\b"
    r"|not (?:ready|yet|found|available)|timed out|refused|cannot|can't|could not|unable|failed|corrupt|skipping"
)


@dataclass
class Layout:
    """What the numbers of one kind of line mean. Each integer is the index of a number in the line."""

    steps: list[tuple[int, str]] = field(default_factory=list)  # The index and name of each counter, the best first.
    epoch: int | None = None
    loss: int | None = None
    loss_name: str = ""
    validation_loss: int | None = None
    gradient_norm: int | None = None
    learning_rates: list[int] = field(default_factory=list)  # There may be one for each group of parameters.
    nan_count: int | None = None
    evaluates: bool = False
    says_training: bool = False
    is_chore: bool = False  # The line is about saving, loading or settings.
    is_average: bool = False
    waits: bool = False  # The line is about a retry or a wait, so its counter shows no progress.
    adversarial: bool = False  # The line is from a GAN or from reinforcement learning, whose losses may rightly rise.
    has_reward: bool = False


class _Counter(NamedTuple):
    position: int
    name: str
    precedence: _Precedence


@lru_cache(maxsize=LAYOUTS_CACHED)
def layout_of(labels: tuple[str, ...]) -> Layout:
    """Returns the layout of a line. `labels` is the text around its numbers, so there is one more than numbers."""
    layout = Layout()
    names = [name_in(label) for label in labels[:-1]]
    counters: list[_Counter] = []
    losses: dict[int, list[str]] = {}  # The last words of each loss's name, by index.
    for index, name in enumerate(names):
        words = _WORD.findall(name)
        if "loss" in words or (words and words[-1].endswith("loss")):
            if _NO_LOSS.isdisjoint(words[-4:]):
                losses[index] = words[-4:]
        elif _is_epoch(labels, index, words):
            layout.epoch = index
        elif counter := _named_counter(labels, index, words) or _fraction(labels, index):
            counters.append(counter)
        elif _GRADIENT_NORM.search(name):
            layout.gradient_norm = index
        elif _is_learning_rate(name) or (index - 1 in layout.learning_rates and _continues_list(labels[index])):
            layout.learning_rates.append(index)
        elif name.endswith("nan_iterations"):
            layout.nan_count = index
    _choose_counters(layout, counters, labels)
    _choose_loss(layout, losses, names)
    _read_phase(layout, labels, names)
    _read_whole_line(layout, labels)
    return layout


def is_total_loss(name: str) -> bool:
    """Decides whether a `loss_name` is that of the whole training loss, and not of one of its terms."""
    return set(name.split()) - {"loss", "step"} <= _OF_THE_TOTAL_LOSS


def name_in(label: str) -> str:
    """Returns the name that a label ends with, without punctuation, a unit, or a wrapper such as `tensor(`."""
    text = _WRAPPER.sub("", label[-MAX_NAME_CHARS:])
    return _SEPARATOR.split(_UNIT.sub("", text))[-1].strip()


def _is_learning_rate(name: str) -> bool:
    last_words = " ".join(name.split()[-2:])
    return bool(_LEARNING_RATE.search(last_words)) and not _OF_A_SCHEDULE.search(last_words)


def _continues_list(label: str) -> bool:
    return not label.strip(" ,/'\"")


def _is_epoch(labels: tuple[str, ...], index: int, words: list[str]) -> bool:
    if not words:
        return False
    if words[-1] == "train":  # The epoch is the first number of `Train: 409 [780/781]`.
        return labels[index + 1].strip() == "[" and labels[index + 2 : index + 3] == ("/",)
    is_named = words[-1].endswith("epoch") or words[-1] in ("ep", "round")
    return is_named and _SETTING.isdisjoint(words[-2:]) and not _IS_TIME_OR_SHARE.match(labels[index + 1])


def _named_counter(labels: tuple[str, ...], index: int, words: list[str]) -> _Counter | None:
    before, after = labels[index], labels[index + 1]
    if words and words[-1] in _COUNTER_SUFFIXES:
        words = words[:-1]
    if not words or words[-1] not in _STEP_WORDS or _IS_TIME_OR_SHARE.match(after):
        return None
    name = words[-1]
    if words[-2:] in _GLOBAL_STEP_NAMES:
        return _Counter(index, name, _Precedence.GLOBAL_STEP)
    is_rate = re.search(rf"(?:s|sec|time)\s?/\s?{name}\W*$", before)
    is_setting = _SETTING.intersection(words[-3:]) or _EVALUATION_SETTING.search(before)
    return None if is_rate or is_setting else _Counter(index, name, _STEP_WORDS[name])


def _fraction(labels: tuple[str, ...], index: int) -> _Counter | None:
    """Takes a fraction for a counter if it begins the line, is in brackets or is beside a bar. Others are scores."""
    before, after = labels[index], labels[index + 1]
    if after.strip() != "/" or index + 2 >= len(labels) or before.strip() == "/":
        return None
    is_framed = before.rstrip().endswith(("[", "(", BAR)) or labels[index + 2].lstrip().startswith((BAR, "["))
    begins_line = index == 0 and not before.strip()
    return _Counter(index, FRACTION, _Precedence.FRACTION) if is_framed or begins_line else None


def _choose_counters(layout: Layout, counters: list[_Counter], labels: tuple[str, ...]) -> None:
    fractions = [counter.position for counter in counters if counter.name == FRACTION]
    # In `[2/25][50/1583]` the first fraction counts epochs.
    if layout.epoch is None and len(fractions) > 1 and labels[fractions[0] + 2].strip(" ") == "][":
        layout.epoch = fractions[0]
    # Of two equal counters, the later one is the newer or the finer.
    best_first = sorted(counters, key=lambda counter: (counter.precedence, -counter.position))
    layout.steps = [(counter.position, counter.name) for counter in best_first]


def _choose_loss(layout: Layout, losses: dict[int, list[str]], names: list[str]) -> None:
    layout.validation_loss = next((index for index, words in losses.items() if EVALUATION.intersection(words)), None)
    training = [index for index, words in losses.items() if EVALUATION.isdisjoint(words)]
    # The Transformers Trainer ends with the mean of the whole run, beside `train_runtime`.
    if not training or "train_runtime" in names:
        return
    qualifiers = {index: set(losses[index]) - {"loss", "step"} for index in training}
    plain = [index for index in training if not qualifiers[index]]
    totals = [index for index in training if qualifiers[index] <= _OF_THE_TOTAL_LOSS]
    name = names[(plain or totals or training)[0]]
    # Redrawn lines get glued together when they are pasted, and then the last is the newest.
    layout.loss = max(index for index in training if names[index] == name)
    layout.loss_name = " ".join(losses[layout.loss][-2:])


def _read_phase(layout: Layout, labels: tuple[str, ...], names: list[str]) -> None:
    """Decides whether the line is about training, evaluation or a chore, from the words up to its loss or counter."""
    step = layout.steps[0][0] if layout.steps else 0
    last = max(step, layout.epoch or 0) if layout.loss is None else layout.loss
    chores = _CHORES if layout.loss is None else _CHORES_THAT_QUOTE_A_LOSS
    for index, label in enumerate(labels[: last + 1]):
        # The name of another metric, as in `val_acc=0.9`, speaks only for its own number.
        names_another_metric = index != last and _METRICS.intersection(_WORD.findall(names[index])[-1:])
        text = label.replace(names[index], "") if names_another_metric else label
        for word in _WORD.findall(_SOURCE_PATH.sub("", text)):
            if word in EVALUATION or word in _TRAINING:
                layout.evaluates = word in EVALUATION
                layout.says_training = word in _TRAINING
            layout.is_chore |= word in chores
            layout.is_average |= word in _AVERAGES
    if layout.loss is None and "best" in _WORD.findall(labels[0]):
        layout.is_chore = True


def _read_whole_line(layout: Layout, labels: tuple[str, ...]) -> None:
    """Looks for the signs that count wherever they stand in the line."""
    text = " ".join(labels)
    layout.waits = layout.loss is None and bool(_WAITING.search(text))
    # The unit of one number is no part of the next one's name: `mem 3.2G loss 0.4` has no generator.
    own_names = [name_in(_UNIT_BEFORE.sub("", label) if index else label) for index, label in enumerate(labels[:-1])]
    layout.adversarial = is_adversarial(text, own_names)
    layout.has_reward = any(map(names_a_reward, own_names))
