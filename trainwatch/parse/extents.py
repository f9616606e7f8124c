"""Reads how far a progress bar or a counter has got, and what it counts up to."""

import re
from typing import NamedTuple

from trainwatch.model import words
from trainwatch.parse.labels import EVALUATION
from trainwatch.parse.metrics import LARGEST_COUNT, Reading
from trainwatch.parse.prefixes import without_prefix

MAX_NAME_CHARS = 40
PERCENT = 100

_TQDM = re.compile(r"(?<![\w.])([\d.]{1,13})([kMGT]?)/([\d.]{1,13})([kMGT]?) \[[\d:]+<([\d:]{0,12})([^\]]{0,30})")
_TQDM_START = re.compile(r"\d{1,3}%\|")
_RICH_START = re.compile("[━╸╺─]")
# rich's default columns are a bar, a percentage and the time left. Ultralytics puts the percentage first.
_RICH_PERCENT = re.compile(r"[━╸╺ ]* (\d{1,3})%(?! *\d+/)(?: +(\d{1,6}:\d\d:\d\d)$)?")
_RICH_COUNT = re.compile(r"[━╸╺─ ]+(?:\d{1,3}% +)?(\d+)/(\d+)(?: [\d:]+ • (\d{1,6}:\d\d:\d\d))?")
_COUNT_OF = re.compile(r"(?i)(?:step|iter\w*|batch|update|episode)s?\W{1,3}([\d,]+) (?:out )?of ([\d,]+)(?![.\d])")
_EPOCHS = re.compile(
    r"(?i)(?<![a-z])(?:epoch|ep|round)\W{0,4}(\d+) ?(?:/|(?:out )?of) *(\d+)|\[ *(\d+)/ *(\d+)\] ?\[ *\d+/"
)
_LEADING_EPOCHS = re.compile(r" *(\d+)/(\d+) .*\d: +\d+%")  # Ultralytics begins each row with its epoch.
_ETA = re.compile(r"(?i)\beta\W{1,3}(?:(\d{1,4}) days?, )?(\d{1,6}(?::\d\d){1,2})(?![\w.])")
_NAMES_EPOCHS = re.compile(r"(?i)(?:\w+ )?epochs?(?: progress)?")
_NAMES_TRAINING = re.compile(r"(?i)(?:train(?:ing)?|fit(?:ting)?|fine-?tuning)?(?: ?(?:steps?|iter\w*|model))?")
_CHORE = re.compile(
    r"(?i)(?<![a-z])(?:tokeniz|generat|extract|filter|map|pack|cach|scan|encod|pre-?process|upload|download|load|sav"
    r"|writ|fetch|resolv|sampl|convert|truncat|comput|embed|index|cast|warm|apply|adding)(?:e|ing|ping|ation)?(?![a-z])"
)
_RATE_OF_A_CHORE = re.compile(r"B/s|examples/s|files?/s")
_WORD = re.compile(r"[a-z]+")
_SCALE = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
# These counters keep to no whole number for each optimizer step.
_UNLIKE_STEPS = ("timestep", "episode")


class Extent(NamedTuple):
    """One state of a progress bar, or of a counter such as `step 58/300`."""

    done: float
    total: float
    name: str = ""  # This is the bar's description, or the counter's own word.
    is_drawn: bool = False
    is_exact: bool = True  # It counts steps or batches one by one, and neither percent nor rounded thousands.
    left_s: float | None = None  # This is the bar's own estimate.
    is_chore: bool = False  # It counts an evaluation, a download or the like.
    is_within_epoch: bool = False  # It is written in a way that is usual only for the batches of one epoch.
    is_percent: bool = False

    @property
    def names_epochs(self) -> bool:
        return bool(_NAMES_EPOCHS.fullmatch(self.name))

    @property
    def names_training(self) -> bool:
        return self.is_drawn and bool(self.name) and bool(_NAMES_TRAINING.fullmatch(self.name))


def extent_in(line: str, reading: Reading | None) -> Extent | None:
    """Returns the line's bar or counter, if it has a total."""
    extent = _tqdm_bar(line, reading) if "<" in line else None
    if extent is None and not line.isascii():
        extent = _rich_bar(line, reading)
    if extent is None and reading and reading.step is not None:
        extent = _counter(line, reading, reading.step)
    return extent if extent and 0 <= extent.done <= extent.total and 0 < extent.total < LARGEST_COUNT**2 else None


def epochs_in(line: str) -> tuple[int, int] | None:
    """Returns the two numbers of `Epoch 3/10`."""
    match = _EPOCHS.search(line) or _LEADING_EPOCHS.match(line)
    if not match:
        return None
    epoch, total = (int(number) for number in match.groups() if number)
    return (epoch, total) if 0 < total < LARGEST_COUNT and epoch <= total else None


def eta_in(line: str) -> float | None:
    """Returns the seconds of `eta: 2 days, 17:17:58`."""
    match = _ETA.search(line)
    return int(match[1] or 0) * words.DAY_S + (_seconds(match[2]) or 0.0) if match else None


def _tqdm_bar(line: str, reading: Reading | None) -> Extent | None:
    # Bars that were redrawn may be glued together, and then the last is the newest.
    bars = list(_TQDM.finditer(line))
    if not bars:
        return None
    done, done_scale, total, total_scale, left, rate = bars[-1].groups()
    before = line[line.rfind("]", 0, bars[-1].start()) + 1 if len(bars) > 1 else 0 : bars[-1].start()]
    start = _TQDM_START.search(before)
    try:
        counts = float(done) * _SCALE[done_scale], float(total) * _SCALE[total_scale]
    except ValueError:
        return None
    extent = _drawn(*counts, before[: start.start()] if start else before, reading, _seconds(left))
    is_chore = extent.is_chore or bool(_RATE_OF_A_CHORE.search(rate))
    return extent._replace(is_exact=total.isdigit() and not total_scale, is_chore=is_chore)


def _rich_bar(line: str, reading: Reading | None) -> Extent | None:
    start = _RICH_START.search(line)
    if start is None:
        return None
    description = line[: start.start()]
    if count := _RICH_COUNT.match(line, start.start()):
        return _drawn(float(count[1]), float(count[2]), description, reading, _seconds(count[3]))
    if share := _RICH_PERCENT.match(line, start.start()):
        extent = _drawn(float(share[1]), PERCENT, description, reading, _seconds(share[2]))
        return extent._replace(is_exact=False, is_percent=True)
    return None


def _drawn(done: float, total: float, description: str, reading: Reading | None, left_s: float | None) -> Extent:
    name = " ".join(without_prefix(description)[1].split()).strip(" :.")
    said = _WORD.findall(name.lower())
    has_loss = reading is not None and reading.loss is not None
    is_chore = reading.other_work if reading else not EVALUATION.isdisjoint(said)
    is_chore |= not has_loss and bool(_CHORE.search(name))
    has_epoch = ("epoch" in said and reading is not None and reading.epoch is not None) or bool(epochs_in(description))
    return Extent(done, total, name[-MAX_NAME_CHARS:], True, True, left_s, is_chore, has_epoch)


def _counter(line: str, reading: Reading, step: float) -> Extent | None:
    total = reading.total
    if total is None and " of " in line and (match := _COUNT_OF.search(line)):
        done, spelled_total = (float(number.replace(",", "") or 0) for number in match.groups())
        total = spelled_total if done == step else None
    if total is None:
        return None
    name = "" if reading.is_bar else reading.counter.rpartition(" ")[2]
    is_bracketed = bool(re.search(rf"\[ *0*{step:.0f} */", line))
    is_within_epoch = reading.is_bar or is_bracketed or name.startswith("batch")
    is_exact = not name.startswith(_UNLIKE_STEPS)
    return Extent(step, total, name, False, is_exact, None, reading.other_work, is_within_epoch)


def _seconds(clock: str | None) -> float | None:
    parts = clock.split(":") if clock else []
    if not 2 <= len(parts) <= 3 or not all(parts):
        return None
    return float(sum(int(part) * words.MINUTE_S**power for power, part in enumerate(reversed(parts))))
