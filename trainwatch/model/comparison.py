"""Defines the comparison of two runs. Its fields are those of `compare --format json`.

The runs are called A and B. A pair holds A's value and then B's, and None stands for one that is absent or not known.
"""

from typing import Literal

from msgspec import Struct

from trainwatch.model.phases import StoredPhase

FORMAT = 1

# The first three say how B's step time stands to A's.
Verdict = Literal["faster", "slower", "same", "not_comparable", "unknown"]
Texts = tuple[str | None, str | None]
Figures = tuple[float | None, float | None]


class ComparedRun(Struct):
    """How far one run got, and what it used."""

    run: str
    command: list[str]
    cwd: str
    host: str
    user: str
    home: str
    outcome: str
    elapsed_s: float
    start_up_s: float | None
    step: float | None
    step_unit: str
    step_s: float | None
    loss: float | str | None
    peak_memory_bytes: int | None
    mean_gpu_percent: float | None
    gpu_memory_bytes: int | None  # This is the most that was in use on one of its GPUs in its last minutes.
    incidents: list[str]
    validation: dict[str, float | str] = {}  # These are the last values, by the job's names for them.


class PhaseDifference(Struct):
    phase: StoredPhase
    share: Figures  # This is of the time after start-up.
    step_s: Figures


class FunctionDifference(Struct):
    """The time of one step in one of the user's functions. It is None where that was too little to be kept."""

    file: str
    function: str
    line: int  # This is the heaviest line of the phase that differs most, in the run in which it takes longer.
    phase: StoredPhase
    step_s: Figures


class FileChange(Struct):
    file: Texts
    lines: list[str] = []  # This is a unified diff. It is empty if a run has not kept the text.
    lines_left_out: int = 0


class Changes(Struct):
    """What differs in how the runs were made."""

    arguments: list[Texts] = []
    commit: Texts | None = None
    files: list[FileChange] = []
    packages: dict[str, Texts] = {}
    environment: dict[str, Texts] = {}
    machine: dict[str, Texts] = {}
    unchanged: list[str] = []  # These were compared, and are the same.


class Comparison(Struct, kw_only=True):
    format: int = FORMAT
    verdict: Verdict
    headline: str
    explanation: list[str]
    speedup: float | None  # This is A's step time over B's. It is None unless their steps are comparable.
    noise: float | None  # Step times that differ by less than this share count as the same.
    runs: tuple[ComparedRun, ComparedRun]
    phases: list[PhaseDifference]
    functions: list[FunctionDifference]
    changes: Changes
    notes: list[str]  # These say what could not be compared.
