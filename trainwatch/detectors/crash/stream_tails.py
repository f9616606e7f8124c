"""The last lines of each stream of output. The order between two streams is not certain."""

from collections import deque

from trainwatch.model.records import Output

LINES_KEPT = 5  # A shell or a launcher may add a few of its own after the job's.
STREAMS_KEPT = 1024


class StreamTails:
    def __init__(self) -> None:
        self._streams: dict[str, deque[tuple[float, str]]] = {}

    def feed(self, output: Output) -> None:
        if output.scalars:
            return
        lines = self._streams.pop(output.source, None) or deque(maxlen=LINES_KEPT)
        lines.extend((output.t, line.strip()) for line in output.lines[-4 * LINES_KEPT :] if line.strip())
        if lines:
            self._streams[output.source] = lines
        if len(self._streams) > STREAMS_KEPT:
            del self._streams[next(iter(self._streams))]

    def latest(self, within_s: float) -> list[list[str]]:
        """For each stream, its lines that came at most that long before the very last. The latest stream is first."""
        since = max((lines[-1][0] for lines in self._streams.values()), default=0.0) - within_s
        recent = ([line for t, line in lines if t >= since] for lines in reversed(self._streams.values()))
        return [lines for lines in recent if lines]
