"""Steps, epochs and losses in a job's output, whatever printed it."""

import math
import re
from typing import NamedTuple

from trainwatch.parse.labels import BAR, Layout, layout_of
from trainwatch.parse.numbers import GROUP_MARKS, Notation
from trainwatch.parse.prefixes import without_prefix
from trainwatch.parse.rows import EMPTY_LOSS
from trainwatch.parse.tables import Table

LARGEST_COUNT = 10**9  # above it: a timestamp or an id
REWARDS_TO_BELIEVE = 2  # One line with a reward may be a setting.

_WORTH_READING = re.compile(r"loss|step|it[er\W]|ep|batch|update|r(?:ound|ew|eturn)|/(?<=[\d\s]/)\s*\d| \[\d")
_TQDM = re.compile(r"(?<![\w.])(\d[\d.,]{0,12})([kmgt]?)(?:/(\d[\d.,]{0,12}[kmgt]?)|[a-z]{1,12})? \[\d+:\d\d")
# A pattern that begins with one class of characters is tried only where such a one stands.
_CLOCK = re.compile(
    r"\d(?:\d{3}[-/]\d\d[-/]\d\d|\d/\d\d(?:/\d{2,4})? (?=\d\d:)|\d{0,2}:\d\d(?::\d\d)?(?:[.,]\d+)?(?!\d))"
)
_DRAWN = re.compile(r"\|[ #\d█-▏]{2,}\|(?= *\d+/)|\[[=>.]{3,}\]|[█-▏━╸╺─]+")
_NUMBER = re.compile(
    r"(?=[-+.\dni])(?:(?<![\w.@])|(?<=epoch)|(?<=step)|(?<=iter))"
    rf"([-+]?(?:\d+(?:[.,]\d+|[{GROUP_MARKS}]\d\d\d(?!\d))*(?:\.(?![\w.]))?|\.\d+)(?:e[-+]?\d{{1,3}})?"
    r"|[-+]?(?:nan|inf(?:inity)?)(?![\w-]))"
)
_LOSS_AT = re.compile(r"(loss) (?:at|after|in|for|@) (step|iter\w*|batch|epoch) #?([\d,/]+)(?: ?[:=]| is| was)")
_NAMED_AFTER = re.compile(r"(?<![\w.])(\d+)(epoch|batch)(?=:)")
_SPACES = re.compile("  +")
_SCALE = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}


class Reading(NamedTuple):
    counter: str  # the same for every line of one counter
    step: float | None = None
    epoch: float | None = None
    loss: float | None = None  # of training
    loss_name: str = ""
    training: bool = False  # it is about training, and not just any work
    other_work: bool = False  # it says that it evaluates, loads or saves
    midway: bool = False  # a bar that has begun and is not full
    validation_loss: float | None = None
    gradient_norm: float | None = None
    nan_steps: bool = False
    adversarial: bool = False
    rank: int | None = None
    total: float | None = None  # what the step counts up to
    decimal_comma: bool = False
    loss_is_empty: bool = False  # It is NaN because its cell in a file is empty.


class MetricReader:
    """For one stream: a table's header and an evaluation's heading hold for the lines after them."""

    def __init__(self, pattern: str = "") -> None:
        self._pattern = re.compile(pattern) if pattern else None
        self._table = Table()
        self._was_evaluating = False
        self._rewards = 0
        self.notation = Notation()

    def read(self, line: str) -> Reading | None:
        rank, text = without_prefix(line)
        if self._pattern:
            return _by_pattern(self._pattern, line, rank, self.notation)
        text = self._table.spell_out(text)
        if not _WORTH_READING.search(text) or text.lstrip().startswith(('file "', "wandb:")):
            return None
        # A search for a piece of text is far quicker than the pattern that needs it.
        text = _NAMED_AFTER.sub(r"\2 \1 ", text) if "ch:" in text else text
        text = _LOSS_AT.sub(r"\2 \3 | \1 ", text) if _LOSS_AT.search(text) else text
        bars = list(_TQDM.finditer(text)) if " [" in text else []
        bar = bars[-1] if bars else None  # redrawn ones may be glued together
        may_be_drawn = not text.isascii() or "[" in text or ("|" in text and "/" in text)
        plain = _DRAWN.sub(f" {BAR} ", text) if may_be_drawn else text
        plain = _CLOCK.sub(" ", plain) if ":" in plain or "-" in plain or "/" in plain else plain
        plain = _SPACES.sub(" ", plain) if "  " in plain else plain
        parts = _NUMBER.split(plain.replace(" nan iterations", " nan_iterations"))
        layout, numbers = layout_of(tuple(parts[::2])), parts[1::2]
        if layout.waits:
            return None
        # Reinforcement learning often prints its rewards and its losses on lines of their own.
        self._rewards += layout.has_reward
        notation = self.notation
        if layout.loss is not None:
            notation.learn(numbers[layout.loss], numbers)
        counter, step, midway = _step(layout, numbers, bar, notation)
        epoch, loss, validation_loss, gradient_norm, nan_count = (
            None if index is None else notation.measure(numbers[index])
            for index in (layout.epoch, layout.loss, layout.validation_loss, layout.gradient_norm, layout.nan_count)
        )
        counted = step is not None or epoch is not None
        evaluates = layout.evaluates or (
            self._was_evaluating and layout.is_average and not (counted or layout.says_training)
        )
        if evaluates or layout.is_chore:
            loss, validation_loss = (
                None,
                loss if evaluates and not layout.is_chore and loss is not None else validation_loss,
            )
        if not counted and loss is None and validation_loss is None:
            return None
        self._was_evaluating = evaluates and (counted or self._was_evaluating)
        other_work = evaluates or layout.is_chore
        named = epoch is not None or layout.says_training or (bool(counter) and "of " not in counter)
        return Reading(
            counter=f"{'other ' * other_work}{'epoch ' * (epoch is not None)}{counter}".strip() or layout.loss_name,
            step=step,
            epoch=epoch if epoch is None or 0 <= epoch < LARGEST_COUNT else None,
            loss=loss,
            loss_name=layout.loss_name,
            training=loss is not None or (named and not other_work),
            other_work=other_work,
            midway=midway,
            validation_loss=validation_loss,
            gradient_norm=gradient_norm,
            nan_steps=bool(nan_count),
            adversarial=layout.adversarial or self._rewards >= REWARDS_TO_BELIEVE,
            rank=rank,
            total=_total(layout, parts, bar, notation),
            decimal_comma=bool(notation.decimal_comma),
            loss_is_empty=EMPTY_LOSS in text,
        )


def _step(
    layout: Layout, numbers: list[str], bar: re.Match[str] | None, notation: Notation
) -> tuple[str, float | None, bool]:
    """The counter's name, its value, and whether it is a bar that is midway."""
    done = _bar_count(bar[1], bar[2], notation) if bar else None
    midway = bool(bar and done and bar[1] + bar[2] != bar[3])
    for index, name in layout.steps:
        value = notation.count(numbers[index])
        if value is None or not (0 <= value < LARGEST_COUNT and value.is_integer()):
            continue
        if name != "of":
            return name, value, midway
        total = notation.count(numbers[index + 1])
        if not bar and total is not None and value <= total:
            return f"of {total:.0f}", value, False
    if bar and done is not None:
        return f"bar of {bar[3]}", done, midway
    return "", None, False


def _total(layout: Layout, parts: list[str], bar: re.Match[str] | None, notation: Notation) -> float | None:
    if bar:
        return notation.count(bar[3]) if bar[3] else None
    for index, _ in layout.steps[:1]:
        if 2 * index + 3 < len(parts) and parts[2 * index + 2].strip() == "/":
            return notation.count(parts[2 * index + 3])
    return None


def _bar_count(number: str, prefix: str, notation: Notation) -> float | None:
    """tqdm may scale its count, as in `1.20k`."""
    value = notation.count(number)
    return None if value is None else value * _SCALE[prefix]


def _by_pattern(pattern: re.Pattern[str], line: str, rank: int | None, notation: Notation) -> Reading | None:
    if not (match := pattern.search(line)):
        return None
    texts = {name: match.groupdict().get(name) or "" for name in ("step", "epoch", "loss")}
    notation.learn(texts["loss"])
    counters = notation.count(texts["step"]), notation.measure(texts["epoch"])
    step, epoch = (each if each is not None and math.isfinite(each) else None for each in counters)
    loss, decimal_comma = notation.measure(texts["loss"]), bool(notation.decimal_comma)
    return Reading("pattern", step, epoch, loss, "loss", training=True, rank=rank, decimal_comma=decimal_comma)
