"""Steps, epochs and losses in a job's output, whatever printed it."""

import math
import re
from typing import NamedTuple

from trainwatch.parse.labels import BAR, Layout, layout_of
from trainwatch.parse.prefixes import without_prefix
from trainwatch.parse.tables import Table

LARGEST_COUNT = 10**9  # above it: a timestamp or an id

_WORTH_READING = re.compile(r"loss|step|it[er\W]|ep|batch|update|round|\d\s*/\s*\d| \[\d")
_TQDM = re.compile(r"(?<![\w.])(\d[\d.]{0,12})([kmgt]?)(?:/(\d[\d.]{0,12}[kmgt]?)|[a-z]{1,12})? \[\d+:\d\d")
_CLOCK = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|\d\d/\d\d(?:/\d{2,4})? (?=\d\d:)|\d{1,3}:\d\d(?::\d\d)?(?:[.,]\d+)?(?!\d)")
_DRAWN = re.compile(r"\|[ #\d█-▏]{2,}\|(?= *\d+/)|\[[=>.]{3,}\]|[█-▏━╸╺─]+")
_NUMBER = re.compile(
    r"(?:(?<![\w.@])|(?<=epoch)|(?<=step)|(?<=iter))"
    r"([-+]?(?:\d+(?:[.,]\d+)*(?:\.(?![\w.]))?|\.\d+)(?:e[-+]?\d{1,3})?|[-+]?(?:nan|inf(?:inity)?)(?![\w-]))"
)
_LOSS_AT = re.compile(r"(loss) (?:at|after|in|for|@) (step|iter\w*|batch|epoch) #?([\d,/]+)(?: ?[:=]| is| was)")
_NAMED_AFTER = re.compile(r"(?<![\w.])(\d+)(epoch|batch)(?=:)")
_SPACES = re.compile("  +")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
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
    bad_gradients: bool = False
    nan_steps: bool = False
    adversarial: bool = False
    rank: int | None = None
    total: float | None = None  # what the step counts up to


class MetricReader:
    """For one stream: a table's header and an evaluation's heading hold for the lines after them."""

    def __init__(self, pattern: str = "") -> None:
        self._pattern = re.compile(pattern) if pattern else None
        self._table = Table()
        self._was_evaluating = False

    def read(self, line: str) -> Reading | None:
        rank, text = without_prefix(line)
        if self._pattern:
            return _by_pattern(self._pattern, line, rank)
        text = self._table.spell_out(text.lower())
        if not _WORTH_READING.search(text) or text.lstrip().startswith(('file "', "wandb:")):
            return None
        # A search for a piece of text is far quicker than the pattern that needs it.
        text = _NAMED_AFTER.sub(r"\2 \1 ", text) if "ch:" in text else text
        text = _LOSS_AT.sub(r"\2 \3 | \1 ", text) if _LOSS_AT.search(text) else text
        bars = list(_TQDM.finditer(text)) if " [" in text else []
        bar = bars[-1] if bars else None  # redrawn ones may be glued together
        plain = _DRAWN.sub(f" {BAR} ", text)
        plain = _CLOCK.sub(" ", plain) if ":" in plain or "-" in plain or "/" in plain else plain
        plain = _SPACES.sub(" ", plain)
        parts = _NUMBER.split(plain.replace(" nan iterations", " nan_iterations"))
        layout, numbers = layout_of(tuple(parts[::2])), parts[1::2]
        if layout.waits:
            return None
        counter, step, midway = _step(layout, numbers, bar)
        epoch, loss = _number(numbers, layout.epoch), _number(numbers, layout.loss)
        validation_loss = _number(numbers, layout.validation_loss)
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
        norm = _number(numbers, layout.gradient_norm)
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
            bad_gradients=norm is not None and not math.isfinite(norm),
            nan_steps=bool(_number(numbers, layout.nan_count)),
            adversarial=layout.adversarial,
            rank=rank,
            total=_total(layout, parts, bar),
        )


def _step(layout: Layout, numbers: list[str], bar: re.Match[str] | None) -> tuple[str, float | None, bool]:
    """The counter's name, its value, and whether it is a bar that is midway."""
    done = _to_float(bar[1]) if bar else None
    midway = bool(bar and done and bar[1] + bar[2] != bar[3])
    for index, name in layout.steps:
        value = _number(numbers, index, is_count=True)
        if value is None or not (0 <= value < LARGEST_COUNT and value.is_integer()):
            continue
        if name != "of":
            return name, value, midway
        total = _number(numbers, index + 1, is_count=True)
        if not bar and total is not None and value <= total:
            return f"of {total:.0f}", value, False
    if bar and done is not None:
        return f"bar of {bar[3]}", done * _SCALE[bar[2]], midway
    return "", None, False


def _total(layout: Layout, parts: list[str], bar: re.Match[str] | None) -> float | None:
    if bar:
        return _to_float(bar[3]) if bar[3] else None
    for index, _ in layout.steps[:1]:
        if 2 * index + 3 < len(parts) and parts[2 * index + 2].strip() == "/":
            return _to_float(parts[2 * index + 3], is_count=True)
    return None


def _number(numbers: list[str], index: int | None, is_count: bool = False) -> float | None:
    return None if index is None else _to_float(numbers[index], is_count)


def _to_float(text: str, is_count: bool = False) -> float | None:
    if "," in text:
        in_thousands = _THOUSANDS.fullmatch(text) and (is_count or "." in text or text.count(",") > 1)
        text = text.replace(",", "" if in_thousands else ".")
    try:
        return float(text)
    except ValueError:
        return None


def _by_pattern(pattern: re.Pattern[str], line: str, rank: int | None) -> Reading | None:
    if not (match := pattern.search(line)):
        return None
    step, epoch, loss = (
        _to_float(match.groupdict().get(name) or "", name == "step") for name in ("step", "epoch", "loss")
    )
    step, epoch = (each if each is not None and math.isfinite(each) else None for each in (step, epoch))
    return Reading("pattern", step, epoch, loss, "loss", training=True, rank=rank)
