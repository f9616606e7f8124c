"""What NVML reports about a GPU. A value that it cannot report is None."""

from typing import Literal

from msgspec import Struct

# These are the bits of `Gpu.reasons`, which say why the clocks are lowered. NVML defines them as
# nvmlClocksThrottleReason*, and recordings store them as they are.
POWER_CAP = 0x4
HW_SLOWDOWN = 0x8  # The hardware sets this for heat or for power, and does not always say which.
SW_THERMAL = 0x20
HW_THERMAL = 0x40
POWER_BRAKE = 0x80

# These are our choice. The margin counts a GPU that has just cooled a little by throttling as still hot.
ASSUMED_TEMPERATURE_LIMIT_C = 85
HOT_MARGIN_C = 3

ThrottleReason = Literal["heat", "power"]


def gpu_title(index: int, model: str) -> str:
    """Returns a title such as "GPU 0 (Tesla T4)".

    The run history records the model only as a part of this title, so `model_in_title` must keep reading this format.
    """
    return f"GPU {index} ({model})"


def model_in_title(title: str) -> str:
    """Returns the model that `gpu_title` was given."""
    return title.partition(" (")[2].removesuffix(")")


class GpuProcess(Struct, frozen=True, array_like=True):
    """A process that uses a GPU."""

    pid: int  # In a container, this may be the pid on the host.
    memory_bytes: int | None = None
    busy_percent: int | None = None
    graphics: bool = False


class Gpu(Struct, frozen=True, omit_defaults=True):
    """One reading of a GPU, or of a MIG slice with the clocks, power and temperature of its GPU."""

    uuid: str
    name: str
    index: int
    visible: bool = True  # CUDA_VISIBLE_DEVICES lets the job use it.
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
    ecc_errors: int | None = None  # This counts the uncorrected errors since the driver was loaded.
    remapping_failed: bool = False
    processes: tuple[GpuProcess, ...] | None = None
    xids: tuple[int, ...] = ()  # These came since the previous reading.
    lost: str | None = None  # This is the error that every query gives.
    stuck_in: str | None = None  # This is the NVML call that has not returned.

    @property
    def title(self) -> str:
        return gpu_title(self.index, self.name)

    @property
    def is_hot(self) -> bool:
        """Decides whether the GPU is at or near the temperature at which it throttles."""
        limit_c = self.temperature_limit_c or ASSUMED_TEMPERATURE_LIMIT_C
        return self.temperature_c is not None and self.temperature_c >= limit_c - HOT_MARGIN_C

    @property
    def throttled_for(self) -> ThrottleReason | None:
        """Returns why the GPU is throttled, if it is. A power cap is normal under load, and does not count."""
        reasons = self.reasons or 0
        if reasons & (SW_THERMAL | HW_THERMAL):
            return "heat"
        if reasons & POWER_BRAKE:
            return "power"
        if reasons & HW_SLOWDOWN:
            return "heat" if self.is_hot else "power"
        return None
