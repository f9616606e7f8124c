"""Reads steps, epochs and losses from a job's output, whatever printed them."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from trainwatch.ecosystem.output import summary_starts
from trainwatch.parse.labels import BAR, FRACTION, Layout, layout_of
from trainwatch.parse.numbers import GROUP_MARKS, Notation, may_be_rounded_to_zero
from trainwatch.parse.prefixes import without_prefix
from trainwatch.parse.rows import EMPTY_LOSS
from trainwatch.parse.tables import Table

LARGEST_COUNT = 10**9  # A larger number is a timestamp or an id.
REWARDS_TO_BELIEVE = 2  # One line with a reward may be a setting.

_TRACEBACK_FRAME = 'file "'
_WORTH_READING = re.compile(r"loss|step|it[er\W]|ep|batch|update|r(?:ound|ew|eturn)|/(?<=[\d\s]/)\s*\d| \[\d")
_TQDM = re.compile(
    r"(?<![\w.])(?P<done>\d[\d.,]{0,12})(?P<scale>[kmgt]?)"
    r"(?:/(?P<total>\d[\d.,]{0,12}[kmgt]?)|[a-z]{1,12})? \[\d+:\d\d"
)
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
_VALUE_AFTER_NAME = r"""(?: to| is)?['"]?[ :=|\[]+(\d[\d.]*(?:e[-+]?\d+)?|nan|inf)(?![\w-])"""
_RATE_ALONE = re.compile(rf"(?<![\w-])(?<!min )(?<!max )(?:lr|learning[ _]rate){_VALUE_AFTER_NAME}")
_NORM_ALONE = re.compile(rf"(?<![\w-])(?<!max )grad(?:ient)?[ _]norm{_VALUE_AFTER_NAME}")
# XGBoost and LightGBM print a round as "[10]", a tab, and a metric under the name of its data set.
_BOOSTING_ROUND = re.compile(r"\[(\d{1,9})\](?:\t| {2,})\w+(?:-|'s )[\w@.+ -]+: ?[-\dni]")
_SPACES = re.compile("  +")
_SCALE = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}

_Number = TypeVar("_Number", str, float)


class Reading(NamedTuple):
    """What one line of output, or one step of logged scalars, says about training."""

    counter: str  # A key that is the same for every line of one counter.
    step: float | None = None
    epoch: float | None = None
    loss: float | None = None  # The training loss.
    loss_name: str = ""
    training: bool = False  # The line is about training, and not just any work.
    other_work: bool = False  # The line says that the job evaluates, loads or saves.
    midway: bool = False  # The line is a progress bar that has begun and is not full.
    validation_loss: float | None = None
    gradient_norm: float | None = None
    learning_rate: float | None = None  # Of several groups, this is the highest.
    nan_steps: bool = False  # The line counts steps whose loss was NaN, as Megatron's do.
    adversarial: bool = False  # The job is a GAN or does reinforcement learning.
    rank: int | None = None
    total: float | None = None  # What the step counts up to.
    decimal_comma: bool = False
    loss_is_empty: bool = False  # The loss is NaN because its cell in a file is empty.
    is_bar: bool = False  # The step is the count of a progress bar, or a bare fraction such as `[20/391]`.
    is_logged: bool = False  # It comes from scalars, and not from a line.
    spelled_out: str = ""  # The line is a row of a table, and this has its values with their columns' names.


@dataclass(slots=True)
class _Count:
    """The step counter of one line."""

    name: str = ""
    step: float | None = None
    total: float | None = None
    is_bar: bool = False
    midway: bool = False


class MetricReader:
    """Reads one stream. A table's header and an evaluation's heading apply to the lines after them."""

    def __init__(self, pattern: str = "") -> None:
        """The user's `pattern`, if there is one, replaces the built-in rules."""
        self._pattern = re.compile(pattern) if pattern else None
        self._table = Table()
        self._was_evaluating = False
        self._rewards = 0
        self.notation = Notation()

    def read(self, line: str) -> Reading | None:
        """Returns what a line says, or None if it has no step, epoch or loss. It runs on every line of output."""
        rank, printed = without_prefix(line)
        if self._pattern:
            return _by_pattern(self._pattern, line, rank, self.notation)
        reading = self._read_printed(printed, rank)
        if printed.startswith("[") and (boosting := _BOOSTING_ROUND.match(printed)):
            reading = reading or Reading("", rank=rank)
            return reading._replace(counter="round", step=float(boosting[1]), training=True, other_work=False)
        return reading

    def _read_printed(self, printed: str, rank: int | None) -> Reading | None:
        text = self._table.spell_out(printed)
        if not _WORTH_READING.search(text) or text.lstrip().startswith((_TRACEBACK_FRAME, *summary_starts())):
            return None
        spelled_out = "" if text == printed.lower() else text
        text = _with_names_first(text)
        labels, numbers = _split_at_numbers(text)
        layout = layout_of(labels)
        if layout.waits:
            return None
        if layout.loss is not None:
            self.notation.learn(numbers[layout.loss], numbers)
        count = _printed_count(layout, labels, numbers, _last_bar(text), self.notation)
        reading = self._reading(layout, count, numbers, self.notation.measure, rank, EMPTY_LOSS in text)
        return reading._replace(spelled_out=spelled_out) if reading and spelled_out else reading

    def read_scalars(self, step: int, scalars: Mapping[str, float], is_validation: bool) -> Reading | None:
        """Returns what the scalars of one step say. Their tags are understood as the labels in a line are."""
        heading = "validation step " if is_validation else "step "
        layout = layout_of((heading, *(f" | {_with_joined_names(tag.lower())}: " for tag in scalars), ""))
        if layout.waits:
            return None
        numbers = [float(step), *scalars.values()]
        counts = (_Count(name, numbers[index]) for index, name in layout.steps if _is_count(numbers[index]))
        reading = self._reading(layout, next(counts, _Count()), numbers, float)
        if reading and reading.loss is None and reading.validation_loss is not None:
            reading = reading._replace(counter="other", training=False, other_work=True)
        # Each log counts in its own way, so its counter must not be taken for another log's, or for a printed one.
        return reading and reading._replace(counter=f"{reading.counter} of log {id(self)}", is_logged=True)

    def _reading(
        self,
        layout: Layout,
        count: _Count,
        numbers: Sequence[_Number],
        value_of: Callable[[_Number], float | None],
        rank: int | None = None,
        loss_is_empty: bool = False,
    ) -> Reading | None:
        # Reinforcement learning often prints its rewards and its losses on lines of their own.
        if layout.has_reward:
            self._rewards += 1
        epoch, loss, validation_loss, gradient_norm, nan_count = [
            None if index is None else value_of(numbers[index])
            for index in (layout.epoch, layout.loss, layout.validation_loss, layout.gradient_norm, layout.nan_count)
        ]
        has_counter = count.step is not None or epoch is not None
        evaluates = layout.evaluates or (self._was_evaluating and _may_sum_up_evaluation(layout, has_counter))
        if layout.is_chore:
            loss = None
        elif evaluates and loss is not None:
            loss, validation_loss = None, loss
        if not has_counter and loss is None and validation_loss is None:
            return None
        self._was_evaluating = evaluates and (has_counter or self._was_evaluating)
        other_work = evaluates or layout.is_chore
        return Reading(
            counter=_counter_key(count, epoch, other_work) or layout.loss_name,
            step=count.step,
            epoch=epoch if epoch is None or 0 <= epoch < LARGEST_COUNT else None,
            loss=loss,
            loss_name=layout.loss_name,
            training=loss is not None or (not other_work and _counts_training(layout, count, epoch)),
            other_work=other_work,
            midway=count.midway,
            validation_loss=validation_loss,
            gradient_norm=gradient_norm,
            learning_rate=_highest_rate(layout, numbers, value_of) if layout.learning_rates else None,
            nan_steps=bool(nan_count),
            adversarial=layout.adversarial or self._rewards >= REWARDS_TO_BELIEVE,
            rank=rank,
            total=_finite(count.total),
            decimal_comma=bool(self.notation.decimal_comma),
            loss_is_empty=loss_is_empty,
            is_bar=count.is_bar,
        )


def labels_and_numbers(lowered: str) -> tuple[tuple[str, ...], list[str]]:
    """Splits a line at its numbers. There is one more label than numbers."""
    return _split_at_numbers(_with_names_first(lowered))


def _split_at_numbers(text: str) -> tuple[tuple[str, ...], list[str]]:
    parts = _NUMBER.split(_without_decoration(text))
    return tuple(parts[::2]), parts[1::2]


def optimizer_values_in(lowered: str, notation: Notation) -> tuple[float | None, float | None]:
    """Returns the learning rate and the gradient norm of a line that has no step. Their names must stand alone."""
    rate, norm = _RATE_ALONE.search(lowered), _NORM_ALONE.search(lowered)
    is_rate = rate is not None and not may_be_rounded_to_zero(rate[1])
    return notation.measure(rate[1]) if rate and is_rate else None, notation.measure(norm[1]) if norm else None


# The next functions look for a piece of text before they try a pattern that needs it, which is far quicker.


def _with_names_first(text: str) -> str:
    """Rewrites `2epoch:` and `loss at step 850: 0.6`, so that every number follows its own name."""
    if "ch:" in text:
        text = _NAMED_AFTER.sub(r"\2 \1 ", text)
    if _LOSS_AT.search(text):
        text = _LOSS_AT.sub(r"\2 \3 | \1 ", text)
    return text


def _without_decoration(text: str) -> str:
    """Removes dates, times and the drawn part of progress bars, which would make every line's layout a new one."""
    if not text.isascii() or "[" in text or ("|" in text and "/" in text):
        text = _DRAWN.sub(f" {BAR} ", text)
    if ":" in text or "-" in text or "/" in text:
        text = _CLOCK.sub(" ", text)
    if "  " in text:
        text = _SPACES.sub(" ", text)
    return _with_joined_names(text)


def _with_joined_names(text: str) -> str:
    """Keeps the `nan` of Megatron's "number of nan iterations" from being read as a number."""
    return text.replace(" nan iterations", " nan_iterations")


def _last_bar(text: str) -> re.Match[str] | None:
    """Returns the line's last tqdm bar. Bars that were redrawn may be glued together."""
    bars = list(_TQDM.finditer(text)) if " [" in text else None
    return bars[-1] if bars else None


def _printed_count(
    layout: Layout, labels: Sequence[str], numbers: list[str], bar: re.Match[str] | None, notation: Notation
) -> _Count:
    """Returns the line's best counter: a named one, or else a tqdm bar, or else a bare fraction."""
    bar_count = _bar_count(bar, notation) if bar else None
    total = bar_count.total if bar_count else _total_after_step(layout, labels, numbers, notation)
    for index, name in layout.steps:
        step = notation.count(numbers[index])
        if step is None or not _is_count(step):
            continue
        if name != FRACTION:
            return _Count(name, step, total, False, bar_count.midway if bar_count else False)
        denominator = notation.count(numbers[index + 1])
        if not bar and denominator is not None and step <= denominator:
            return _Count(f"of {denominator:.0f}", step, total, is_bar=True)
    return bar_count or _Count(total=total)


def _bar_count(bar: re.Match[str], notation: Notation) -> _Count:
    done, scale, total_text = bar.group("done", "scale", "total")
    total = notation.count(total_text) if total_text else None
    if (step := notation.count(done)) is None:
        return _Count(total=total)
    midway = step != 0 and done + scale != total_text
    # tqdm may scale its count, as in `1.20k`.
    return _Count(f"bar of {total_text}", step * _SCALE[scale], total, is_bar=True, midway=midway)


def _total_after_step(layout: Layout, labels: Sequence[str], numbers: list[str], notation: Notation) -> float | None:
    """Returns the 500 of `step 20/500`."""
    if not layout.steps:
        return None
    following = layout.steps[0][0] + 1
    if following < len(numbers) and labels[following].strip() == "/":
        return notation.count(numbers[following])
    return None


def _highest_rate(
    layout: Layout, numbers: Sequence[_Number], value_of: Callable[[_Number], float | None]
) -> float | None:
    """Returns None for a rate that its format may have rounded to 0."""
    shown = [numbers[index] for index in layout.learning_rates]
    highest = max((rate for rate in map(value_of, shown) if rate is not None and math.isfinite(rate)), default=None)
    is_rounded = highest == 0 and any(isinstance(text, str) and may_be_rounded_to_zero(text) for text in shown)
    return None if is_rounded else highest


def _is_count(value: float) -> bool:
    return 0 <= value < LARGEST_COUNT and value.is_integer()


def _may_sum_up_evaluation(layout: Layout, has_counter: bool) -> bool:
    """Decides whether a line, such as `Average loss: 0.3`, belongs to an evaluation that came just before it."""
    return layout.is_average and not (has_counter or layout.says_training)


def _counts_training(layout: Layout, count: _Count, epoch: float | None) -> bool:
    """Decides whether a line with no loss is about training. A bare progress bar may count anything."""
    return epoch is not None or layout.says_training or (count.step is not None and not count.is_bar)


def _counter_key(count: _Count, epoch: float | None, other_work: bool) -> str:
    key = count.name if epoch is None else f"epoch {count.name}"
    return (f"other {key}" if other_work else key).strip()


def _by_pattern(pattern: re.Pattern[str], line: str, rank: int | None, notation: Notation) -> Reading | None:
    """Reads a line with the user's own pattern."""
    if not (match := pattern.search(line)):
        return None
    texts = {name: match.groupdict().get(name) or "" for name in ("step", "epoch", "loss")}
    notation.learn(texts["loss"])
    return Reading(
        counter="pattern",
        step=_finite(notation.count(texts["step"])),
        epoch=_finite(notation.measure(texts["epoch"])),
        loss=notation.measure(texts["loss"]),
        loss_name="loss",
        training=True,
        rank=rank,
        decimal_comma=bool(notation.decimal_comma),
    )


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
