"""What the profiles of the first minutes show, taken together."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from trainwatch.history.history import History
from trainwatch.history.phase_profiles import Window
from trainwatch.history.processes import Process
from trainwatch.history.time_split import heaviest_place
from trainwatch.model.phases import Slice
from trainwatch.model.stacks import Frame
from trainwatch.parse.user_code import function_in_file

# The first profile is of the warm-up, with its compilations and its empty caches.
WARM_UP_WINDOWS = 1
# One change must win this share of the time.
WORTH_TELLING = 0.25
# A sampled share must be above that by this many standard errors.
MARGIN_SIGMAS = 2.0
# A cost is lasting if this share of the profiles, and both the first and the last third of them, show half of it.
LASTING_IN_SHARE = 0.75

SliceFilter = Callable[[Slice], bool]


class Cost(NamedTuple):
    """The time that some work takes."""

    share: float
    is_worth_telling: bool  # It is large enough, it was there from the start, and it has not gone away.


class Heaviest(NamedTuple):
    """A function, at its heaviest line."""

    place: Frame
    share: float
    library: str  # Most of that time passes in this package.

    @property
    def described(self) -> str:
        """Returns words such as "58% of its time in read_slice in studies.py, mostly in its calls to numpy"."""
        below = f", mostly in its calls to {self.library}" if self.library else ""
        return f"{min(self.share, 1):.0%} of its time in {function_in_file(self.place)}{below}"


@dataclass(frozen=True)
class Survey:
    history: History
    windows: Sequence[Window]

    @property
    def seconds(self) -> float:
        return sum(window.seconds for window in self.windows)

    @property
    def trainer(self) -> Process | None:
        return self.history.processes.known(self.windows[-1].trainer.pid)

    @property
    def shows_training(self) -> bool:
        """Says whether the job updates a model. In one that does not, an evaluation or a plot is the work itself."""
        seen = {part.phase for window in self.windows for part in window.trainer.slices}
        return self.history.progress.probe_counts or not seen.isdisjoint(("backward", "optimizer", "compute"))

    @property
    def may_show_a_hang(self) -> bool:
        """Says whether no step has come since the middle of the profiles. One wait without end looks like a cost."""
        stepped_at = max(self.history.progress.stepped_at or 0.0, self.history.trained_at)
        return stepped_at < (self.windows[0].began_at + self.windows[-1].ended_at) / 2

    @property
    def other_threads_run(self) -> float:
        """Returns how many of the trainer's threads ran on average, apart from its main one."""
        return mean_over(self.windows, lambda window: sum(load.running for load in window.trainer.loads if load.name))

    @property
    def gpu_idle_share(self) -> float:
        """Returns the share of the time in which the job's GPU had no work, which is all of it if there is none.

        The host runs ahead of a GPU, so no change on the host can win more than this.
        """
        if all(window.gpu_percent is None for window in self.windows):
            return 1.0
        return 1 - mean_over([w for w in self.windows if w.gpu_percent is not None], lambda w: w.gpu_percent or 0) / 100

    def cost_of(self, matches: SliceFilter, worth_from: float = WORTH_TELLING) -> Cost:
        """Returns the share of the trainer's time in the slices that match."""
        return self.cost_by(lambda window: sum(s.share for s in window.trainer.slices if matches(s)), worth_from)

    def cost_by(self, share_in: Callable[[Window], float], worth_from: float = WORTH_TELLING) -> Cost:
        """Returns the mean of any share that is known for each profile."""
        windows = list(self.windows)
        share = min(1.0, mean_over(windows, share_in))
        samples = sum(window.trainer.samples for window in windows)
        error = math.sqrt(share * (1 - share) / max(samples, 1))
        third = max(1, len(windows) // 3)
        parts = [mean_over(part, share_in) for part in (windows[:third], windows[-third:])]
        shown_in = sum(share_in(window) >= share / 2 for window in windows) / len(windows)
        is_lasting = min(parts) >= max(share / 2, 0.8 * worth_from) and shown_in >= LASTING_IN_SHARE
        is_large = min(share - MARGIN_SIGMAS * error, self.gpu_idle_share) >= worth_from
        return Cost(share, is_large and is_lasting)

    def slices(self, of: Callable[[Window], Iterable[Slice]] = lambda window: window.trainer.slices) -> list[Slice]:
        """Returns the slices of all profiles that have any, with shares of their whole time."""
        by_window = [(window.seconds, list(of(window))) for window in self.windows]
        seconds = sum(seconds for seconds, slices in by_window if slices)
        return [replace(part, share=part.share * own_s / seconds) for own_s, slices in by_window for part in slices]


def mean_over(windows: Sequence[Window], value_in: Callable[[Window], float]) -> float:
    """Returns a mean in which each profile counts by its length."""
    return sum(value_in(window) * window.seconds for window in windows) / sum(window.seconds for window in windows)


def heaviest_function(slices: Iterable[Slice]) -> Heaviest | None:
    by_function = defaultdict(list)
    for part in slices:
        if part.place:
            by_function[part.place.file, part.place.name].append(part)
    parts = max(by_function.values(), key=lambda parts: sum(part.share for part in parts), default=[])
    place = heaviest_place(parts)
    if place is None:
        return None
    by_library: dict[str, float] = defaultdict(float)
    for part in parts:
        by_library[part.library] += part.share
    return Heaviest(place, sum(by_library.values()), max(by_library, key=by_library.__getitem__))
