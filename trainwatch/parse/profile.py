"""py-spy's folded stacks to the share of time in each of the user's functions."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable

from trainwatch.model.stacks import Frame
from trainwatch.model.step_stats import Activity, Hotspot
from trainwatch.parse.collectives import collective_named_in, is_in_collective
from trainwatch.parse.cut_stacks import Weighted, mended
from trainwatch.parse.user_code import place_of, users_depth

HOTSPOTS_KEPT = 16  # of the main thread, and as many of the others
LINES_KEPT = 6
SMALLEST_SHARE = 0.01

_FRAME = re.compile(r"(.*?) \((.*?)(?::(\d{1,9}))?\)")
_ACTIVITIES: dict[Activity, re.Pattern[str]] = {
    "loader": re.compile(r"/utils/data/dataloader\.py:__next__|/data/ops/iterator_ops\.py:|/_utils/fetch\.py:"),
    "saving": re.compile(
        r"/torch/serialization\.py:save|/distributed/checkpoint/|:save_(?:file|pretrained|checkpoint)$"
    ),
}
_WAITS_FOR_WORK = re.compile(r"(?:work|handle|req\w*|fut\w*)\.wait\(")
_WAITS_FOR_GPU = re.compile(r"\.(?:item|cpu|tolist|synchronize)\(")
_WAITS = re.compile(r"/(?:queues?|connection|pool|_base)\.py:(?:get|recv|next|result)$")


def hotspots_in(folded: str, cwd: str, text_of: Callable[[Frame], str] = lambda _: "") -> list[Hotspot]:
    lines: dict[tuple[str, str, Activity, bool], dict[int, float]] = defaultdict(lambda: defaultdict(float))
    samples = 0.0
    for frames, count in mended(_stacks_in(folded, cwd)):
        in_main_thread = not (frames and frames[0].file.endswith("/threading.py"))
        samples += count * in_main_thread
        # A forked worker's stack holds its parent's frames.
        frames = frames[max((depth for depth, each in enumerate(frames) if each.name == "_bootstrap"), default=0) :]
        frames = [each for each in frames if each.name == "<module>" or not each.name.startswith("<")]
        if place := place_of(frames):
            activity = _activity(frames) or _kind_of_wait(frames[-1], text_of(place))
            lines[place.file, place.name, activity, in_main_thread][place.line] += count
    hotspots = []
    for (file, name, activity, in_main_thread), counts in lines.items():
        if samples and (share := sum(counts.values()) / samples) >= SMALLEST_SHARE:
            busiest = sorted(counts, key=lambda line: -counts[line])[:LINES_KEPT]
            shares = tuple((Frame(file, name, line), round(counts[line] / samples, 3)) for line in busiest)
            several = shares if len(shares) > 1 else ()
            hotspots.append(Hotspot(shares[0][0], round(share, 3), activity, in_main_thread, several))
    hotspots.sort(key=lambda each: -each.share)
    of_main_thread = [each for each in hotspots if each.in_main_thread]
    return [*of_main_thread[:HOTSPOTS_KEPT], *[each for each in hotspots if not each.in_main_thread][:HOTSPOTS_KEPT]]


def _stacks_in(folded: str, cwd: str) -> list[Weighted]:
    stacks: list[Weighted] = []
    for line in folded.splitlines():
        stack, _, count = line.rpartition(" ")
        frames = [_frame(match, cwd) for each in stack.split(";") if (match := _FRAME.fullmatch(each))]
        if frames and count.isdigit() and "/probe/trainwatch_" not in frames[0].file:
            stacks.append((frames, int(count)))
    return stacks


def _frame(match: re.Match[str], cwd: str) -> Frame:
    file = match[2] if match[2].startswith("<") else posixpath.normpath(posixpath.join(cwd, match[2]))
    return Frame(file, match[1], int(match[3] or 0))


def _kind_of_wait(innermost: Frame, text: str) -> Activity:
    is_in_backward = "/torch/autograd/" in innermost.file and "backward" in innermost.name
    if is_in_backward or _WAITS_FOR_WORK.search(text) or collective_named_in(text):
        return "sync"
    return "card" if _WAITS_FOR_GPU.search(text) else ""


def _activity(frames: list[Frame]) -> Activity:
    if is_in_collective(frames):
        return "collective"
    calls = [f"{each.file}:{each.name}" for each in frames]
    for activity, pattern in _ACTIVITIES.items():
        if any(map(pattern.search, calls)):
            return activity
    depth = users_depth(frames)
    return "queue" if any(map(_WAITS.search, calls[0 if depth is None else depth + 1 :])) else ""
