"""What NVML says about a card. Whatever it cannot say is None."""

from msgspec import Struct

# Why the clocks are down.
POWER_CAP, HW_SLOWDOWN, SW_THERMAL, HW_THERMAL, POWER_BRAKE = 0x4, 0x8, 0x20, 0x40, 0x80


class GpuProcess(Struct, frozen=True, array_like=True):
    pid: int  # in a container, it may be the host's
    memory_bytes: int | None = None
    busy_percent: int | None = None
    graphics: bool = False


class Gpu(Struct, frozen=True, omit_defaults=True):
    """A card, or a MIG slice with its card's clocks, power and temperature."""

    uuid: str
    name: str
    index: int
    visible: bool = True  # to the job, going by CUDA_VISIBLE_DEVICES
    busy_percent: int | None = None
    used_bytes: int | None = None
    total_bytes: int | None = None
    clock_mhz: int | None = None
    max_clock_mhz: int | None = None
    reasons: int | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    temperature_c: int | None = None
    temperature_limit_c: int | None = None
    ecc_errors: int | None = None  # uncorrected, since the driver was loaded
    remapping_failed: bool = False
    processes: tuple[GpuProcess, ...] | None = None
    xids: tuple[int, ...] = ()  # since the reading before
    lost: str | None = None  # the error that every query gives
    stuck_in: str | None = None  # the call that has not returned

    @property
    def title(self) -> str:
        return f"GPU {self.index} ({self.name})"

    @property
    def is_hot(self) -> bool:
        return self.temperature_c is not None and self.temperature_c >= (self.temperature_limit_c or 85) - 3

    @property
    def throttled_for(self) -> str | None:
        """ "heat" or "power". A power cap is none of them: a busy card is meant to run at it."""
        reasons = self.reasons or 0
        if reasons & (SW_THERMAL | HW_THERMAL) or (reasons & HW_SLOWDOWN and self.is_hot and not reasons & POWER_BRAKE):
            return "heat"
        return "power" if reasons & (POWER_BRAKE | HW_SLOWDOWN) else None
