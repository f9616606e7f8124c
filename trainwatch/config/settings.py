"""The settings and the presets. A field's suffix gives its unit, and is no part of its key."""

from typing import Annotated

from msgspec import Meta, Struct, field

Seconds = Annotated[float, Meta(ge=0.05)]


class Stall(Struct, frozen=True):
    after_s: Seconds = 60.0
    usual_steps: Annotated[float, Meta(ge=1)] = 10.0
    at_start_s: Seconds = 600.0
    new_work_s: Seconds = 300.0


class Loss(Struct, frozen=True):
    hold_s: Seconds = 180.0


class Growth(Struct, frozen=True):
    from_bytes: Annotated[int, Meta(ge=10**6)] = 256 * 10**6
    from_count: Annotated[float, Meta(ge=8)] = 64.0
    hold_s: Seconds = 360.0
    patience_s: Seconds = 3 * 3600.0
    disk_horizon_s: Seconds = 6 * 3600.0
    variables: bool = True


class Speed(Struct, frozen=True):
    baseline_s: Seconds = 180.0
    hold_s: Seconds = 180.0
    slower_by: Annotated[float, Meta(ge=0.02)] = 0.15
    remember: bool = True


class Gpu(Struct, frozen=True):
    enabled: bool = True


class Output(Struct, frozen=True):
    pattern: str = ""


class Stacks(Struct, frozen=True):
    enabled: bool = True
    native: bool = True


class Ranks(Struct, frozen=True):
    interval_s: Annotated[float, Meta(ge=0.05, le=600)] = 5.0
    flight_recorder: bool = True


class Stop(Struct, frozen=True):
    after_s: Annotated[float, Meta(ge=0)] = 600.0
    grace_s: Annotated[float, Meta(ge=0)] = 30.0


class Restart(Struct, frozen=True):
    budget: Annotated[int, Meta(ge=0)] = 3
    wait_s: Annotated[float, Meta(ge=0, le=86400)] = 10.0


class Notifier(Struct, frozen=True):
    finish: bool = False
    exec_timeout_s: Annotated[float, Meta(ge=0.05, le=86400)] = 60.0
    at_exit_s: Annotated[float, Meta(ge=0, le=3600)] = 20.0


class Metrics(Struct, frozen=True):
    file: str = ""
    listen: str = ""


class Recording(Struct, frozen=True):
    max_size_bytes: Annotated[int, Meta(ge=10**6)] = 200 * 10**6


class Settings(Struct, frozen=True):
    sample_interval_s: Annotated[float, Meta(ge=0.05, le=3600)] = 2.0
    stall: Stall = field(default_factory=Stall)
    loss: Loss = field(default_factory=Loss)
    growth: Growth = field(default_factory=Growth)
    speed: Speed = field(default_factory=Speed)
    gpu: Gpu = field(default_factory=Gpu)
    output: Output = field(default_factory=Output)
    stacks: Stacks = field(default_factory=Stacks)
    ranks: Ranks = field(default_factory=Ranks)
    stop: Stop = field(default_factory=Stop)
    restart: Restart = field(default_factory=Restart)
    telling: Notifier = field(default_factory=Notifier)
    metrics: Metrics = field(default_factory=Metrics)
    recording: Recording = field(default_factory=Recording)
    mute: tuple[str, ...] = ()
    on: dict[str, str] = {}
    notify: tuple[str, ...] = ()  # secret, as `exec` may be
    exec: str = ""

    def mutes(self, kind: str, cause: str) -> bool:
        return bool({"any", kind, f"{kind}.{cause}"} & set(self.mute))

    def action_for(self, kind: str) -> str:
        return self.on.get(kind, self.on.get("any", "none"))


PRESETS = {
    "default": Settings(),
    "quick": Settings(
        sample_interval_s=0.25,
        stall=Stall(after_s=5.0, at_start_s=25.0, new_work_s=20.0),
        loss=Loss(hold_s=6.0),
        growth=Growth(from_bytes=50 * 10**6, hold_s=12.0, patience_s=13.0, disk_horizon_s=720.0),
        speed=Speed(baseline_s=6.0, hold_s=6.0),
        ranks=Ranks(interval_s=0.5),
        stop=Stop(after_s=60.0, grace_s=4.0),
        restart=Restart(wait_s=1.0),
    ),
}
