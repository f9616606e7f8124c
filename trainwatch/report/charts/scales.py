"""Chooses a chart's vertical scale, so that it shows the change, and gives it round ticks."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

MAX_INTERVALS = 4  # More labels would crowd a chart's height.
# Values that span this ratio get a log scale, if half or a quarter of them would lie this low on a linear one.
LOG_FROM_RATIO = 50
LOG_HALF_BELOW, LOG_QUARTER_BELOW = 0.2, 0.02
# This share of the values may be off the scale: spikes that would flatten all the rest, or zeros on a log scale.
OFF_SCALE_SHARE = 0.1
SPIKE_RATIO = 100
# Numbers outside this range are shorter with an exponent.
PLAIN_FROM, PLAIN_BELOW = 1e-3, 1e6


class Style(NamedTuple):
    """Says how one quantity is scaled."""

    # The scale spans at least this share of the values, so that noise and rounding do not look like change.
    min_span: float = 0.005
    covers: tuple[float, ...] = ()
    units: Mapping[str, float] = {"": 1.0}  # By suffix, from the smallest up.
    may_be_log: bool = True


class Tick(NamedTuple):
    at: float
    label: str


class Scale(NamedTuple):
    low: float
    high: float
    is_log: bool
    labels: dict[float, str]

    def percent(self, value: float) -> float:
        """Returns the distance from the top, which is where SVG starts. A value off the scale is at its edge."""
        height: Callable[[float], float] = math.log10 if self.is_log else float
        value = min(max(value, self.low), self.high)
        return round(100 * (height(self.high) - height(value)) / (height(self.high) - height(self.low)), 1)

    def has(self, value: float) -> bool:
        return self.low <= value <= self.high

    @property
    def ticks(self) -> list[Tick]:
        return [Tick(self.percent(value), label) for value, label in self.labels.items()]


def scale_for(values: Sequence[float], style: Style) -> Scale:
    """`values` are finite, in the order of the run, and there is at least one."""
    values = _without_spikes(values) if style.may_be_log else values
    positive = [value for value in values if value > 0]
    is_positive = min(values) >= 0 and len(positive) >= (1 - OFF_SCALE_SHARE) * len(values)
    if style.may_be_log and is_positive and _is_mostly_low(positive):
        return _logarithmic(min(positive), max(positive), style)
    return _linear(min(*values, *style.covers, math.inf), max(*values, *style.covers, -math.inf), style)


def round_interval(at_least: float) -> float:
    """Returns the smallest of 1, 2, 5, 10, 20 and so on, or of their fractions, that is not smaller."""
    exponent = math.floor(math.log10(at_least))
    intervals = (float(f"{digit}e{exponent}") for digit in (1, 2, 5, 10))
    return next(interval for interval in intervals if _tidy(interval / at_least) >= 1)


def _without_spikes(values: Sequence[float]) -> Sequence[float]:
    """A loss falls from its first value, so only what is far above that too can be a spike."""
    sizes = sorted(map(abs, values))
    usual = max(sizes[-1 - math.ceil(OFF_SCALE_SHARE * (len(sizes) - 1))], abs(values[0]))
    return [value for value in values if abs(value) <= SPIKE_RATIO * usual] if usual else values


def _is_mostly_low(values: Sequence[float]) -> bool:
    rising = sorted(values)
    quarter, half, highest = rising[len(rising) // 4], rising[len(rising) // 2], rising[-1]
    is_low = half < LOG_HALF_BELOW * highest or quarter < LOG_QUARTER_BELOW * highest
    return is_low and highest > LOG_FROM_RATIO * rising[0]


def _logarithmic(lowest: float, highest: float, style: Style) -> Scale:
    first, last = math.ceil(math.log10(lowest)), math.floor(math.log10(highest))
    stride = max(1, math.ceil((last - first) / MAX_INTERVALS))
    # The ends are not whole powers of ten, since a loss that starts at 11 would leave a decade empty.
    low = float(f"1e{first - 1}") if first == last else -_round_up(-lowest)
    high = _round_up(highest)
    powers = [float(f"1e{power}") for power in range(first - 1, last + 2) if power % stride == 0]
    powers = [value for value in powers if low <= value <= high]
    # With units, each label has its own. Without, one that needs an exponent gives one to all.
    widest = max(powers, key=lambda value: not PLAIN_FROM <= value < PLAIN_BELOW, default=1.0)
    labels = {value: _label(value, widest if "" in style.units else value, style) for value in powers}
    return Scale(low, high, True, labels)


def _round_up(value: float) -> float:
    """Rounds up to one digit."""
    unit = 10.0 ** math.floor(math.log10(abs(value)))
    return max(value, _tidy(unit * math.ceil(_tidy(value / unit))))


def _linear(lowest: float, highest: float, style: Style) -> Scale:
    size = max(abs(lowest), abs(highest))
    if not size:
        highest = size = 1.0
    missing = max(0.0, style.min_span * size - (highest - lowest))
    lowest, highest = lowest - missing / 2, highest + missing / 2
    interval = round_interval((highest - lowest) / MAX_INTERVALS)
    first, last = math.floor(_tidy(lowest / interval)), math.ceil(_tidy(highest / interval))
    values = [_tidy(number * interval) for number in range(first, last + 1)]
    return Scale(values[0], values[-1], False, {value: _label(value, size, style) for value in values})


def _label(value: float, size: float, style: Style) -> str:
    """`size` decides the unit and the notation, so that those are the same all along a linear scale."""
    if not value:
        return "0"
    fitting = [suffix for suffix, unit in style.units.items() if unit <= size]
    suffix = fitting[-1] if fitting else next(iter(style.units))
    value, size = value / style.units[suffix], size / style.units[suffix]
    if PLAIN_FROM <= size < PLAIN_BELOW:
        return f"{value:.7g}{suffix}"
    digits, _, exponent = f"{value:.4e}".partition("e")
    return f"{float(digits):g}{f'e{int(exponent)}' if int(exponent) else ''}{suffix}"


def _tidy(value: float) -> float:
    """Removes the error of binary arithmetic, by which 3 * 0.1 is more than 0.3."""
    return float(f"{value:.12g}")
