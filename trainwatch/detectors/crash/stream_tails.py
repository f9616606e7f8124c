"""Keeps the last lines of each stream of output apart, since the order between two streams is not certain."""

from collections import deque

from trainwatch.history.bounded import BoundedDict
from trainwatch.model.records import Output

LINES_KEPT = 5  # A shell or a launcher may add a few lines of its own after the job's.
LINES_SEARCHED = 4 * LINES_KEPT  # Some of the last lines may be blank. Searching a whole block would cost more.
STREAMS_KEPT = 1024  # This bounds memory where a job keeps opening new logs.


class StreamTails:
    """The last lines of each stream, with the times at which they came."""

    def __init__(self) -> None:
        self._tails: BoundedDict[str, deque[tuple[float, str]]] = BoundedDict(STREAMS_KEPT)

    def feed(self, output: Output) -> None:
        if output.scalars:
            return
        tail = self._tails.pop(output.source, None) or deque(maxlen=LINES_KEPT)
        tail.extend((output.t, line.strip()) for line in output.lines[-LINES_SEARCHED:] if line.strip())
        if tail:
            self._tails[output.source] = tail

    def latest(self, within_s: float) -> list[list[str]]:
        """Returns each stream's lines that came at most this long before the very last. The latest stream is first."""
        since = max((tail[-1][0] for tail in self._tails.values()), default=0.0) - within_s
        recent = ([line for t, line in tail if t >= since] for tail in reversed(self._tails.values()))
        return [lines for lines in recent if lines]
