"""How fast the job went for a while, and under what conditions. Two of these are compared to explain a slowdown."""

from typing import Literal

from msgspec import Struct

from trainwatch.model.stacks import Frame

FORMAT = 1

# sync: in a call that waits for other ranks, if there are any. card: in one that waits for the card, if there is one.
Activity = Literal["", "loader", "queue", "collective", "sync", "card", "saving"]


class Delay(Struct, frozen=True, array_like=True, gc=False):
    """Totals so far."""

    pid: int
    queued_s: float | None  # its main thread was ready to run, and had no core
    major_faults: int
    read_bytes: int | None  # from storage


class Hotspot(Struct, frozen=True, omit_defaults=True):
    """One function of a profile, at the line where it was seen most."""

    place: Frame
    share: float  # of the time
    activity: Activity = ""
    in_main_thread: bool = True
    lines: tuple[tuple[Frame, float], ...] = ()  # its busiest, with their shares, where it was seen at several


class GpuState(Struct, frozen=True, omit_defaults=True):
    """Means. Those of clock and power are over the readings in which the card was in use."""

    uuid: str
    title: str
    busy_percent: float | None = None
    clock_mhz: float | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    temperature_c: float | None = None
    used_bytes: float | None = None
    heat_share: float | None = None
    power_share: float | None = None
    capped_share: float | None = None
    hot_share: float | None = None
    neighbours: float | None = None
    neighbours_percent: float | None = None


class StepStats(
    Struct, omit_defaults=True, rename={"gpus": "cards", "hotspots": "spots", "worker_hotspots": "worker_spots"}
):
    step_s: float
    unit: str = "step"
    # For each second. What could not be read is missing. history/conditions.py has the keys.
    rates: dict[str, float] = {}
    gpus: list[GpuState] = []
    hotspots: list[Hotspot] = []
    worker_hotspots: list[Hotspot] = []


class RunSummary(Struct, kw_only=True):
    """What one run leaves for the next ones of its command."""

    format: int = FORMAT
    unix_time: float
    pace: StepStats | None = None
    work: dict[str, str] = {}  # what it announced: the batch size, the length of an epoch
    versions: dict[str, str] = {}  # commit, script, packages, driver
    was_impaired: bool = False  # by something other than itself, so it is no yardstick
    readings: str = ""  # the last ones, in words
    file_digests: dict[str, str] = {}  # by path: the script, its configs, and the user's files that it imports
