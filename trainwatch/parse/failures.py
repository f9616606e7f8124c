"""A failure as the output tells it, and the one-line reports of launchers, shells and schedulers."""

import re
from dataclasses import dataclass, field
from typing import Literal

from trainwatch.model.stacks import Frame
from trainwatch.parse.signatures import ALONE

# Linux's numbers, wherever the log is read.
SIGNALS = {"Hangup": 1, "Illegal instruction": 4, "Aborted": 6, "Bus error": 7, "Floating point exception": 8}
SIGNALS |= {"Floating-point exception": 8, "Killed": 9, "Segmentation fault": 11, "Terminated": 15}
_BY_NAME = {"HUP": 1, "INT": 2, "ILL": 4, "ABRT": 6, "BUS": 7, "FPE": 8, "KILL": 9, "SEGV": 11, "TERM": 15}
_DESCRIBED = "|".join(SIGNALS)

_SHELL = re.compile(
    rf"(?:^|line \d+: +\d+ |task \d+: |[\]%] ?)({_DESCRIBED})(?: \(core dumped\))?(?:$|\s{{2,}}\S| (?:python|torchrun))"
)
_LAUNCHER = re.compile(
    r"failed \(exitcode: (-?\d{1,3})\) local_rank|exits with return code = (-?\d{1,3})"
    r"|srun: error: .*Exited with exit code (\d{1,3})"
)
_MPI = re.compile(r"process rank (\d{1,6}) with PID \d+ on node \S+ exited on signal (\d{1,2}).*")
_SIGNAL = re.compile(
    rf"killed by signal: ({_DESCRIBED})|(?:terminated with signal|died with <Signals\.)\s?SIG([A-Z]+)"
    r"|got signal: (\d{1,2})"
)
_UNCAUGHT_IN_CPP = re.compile(
    r"what\(\): +(.+)|terminated with exception: (.+)|(^LLVM ERROR: .+|^F\d{4} .*Check failed.+)"
)
# One line is all that Python, a shell, argparse or click prints when it refuses to go on.
_ERROR_MESSAGE = re.compile(
    r": can't (?:open file|find '__main__' module)|: No module named |: Error while finding module specification"
    r"|: (?:command )?not found$|: (?:No such file or directory|Permission denied|unbound variable)$"
    r"|: bad interpreter|: error while loading shared libraries|: syntax error|^\S+: error: |^Error: ",
    re.IGNORECASE,
)
_WORTH_A_LOOK = re.compile(
    rf"{_DESCRIBED}|exit ?code|on signal|return code|what\(\)|with exception|LLVM|Check failed|CANCELLED"
    r"|emory|[kK]ill|TERM_|imeout|Timed out|monitoredBarrier"
)


@dataclass(eq=False)
class Failure:
    form: Literal["exception", "dump", "report"]
    error: str = ""  # its first line
    detail: list[str] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)  # outermost first
    rank: int | None = None
    status: int | None = None  # negative for a signal
    thread: str | None = None
    process: str | None = None  # a multiprocessing child, by its name
    loader_worker: int | None = None
    origin: "Failure | None" = None  # the exception before it in a chain, or the one that it quotes
    wraps: bool = False  # `origin` is its cause, and not just what was being handled
    summary: Literal["first", "other"] | None = None  # it stands in a launcher's summary
    is_outside_python: bool = False  # a dump in which no thread has a frame

    @property
    def text(self) -> str:
        return "\n".join([self.error, *self.detail])

    @property
    def chain(self) -> list["Failure"]:
        """The earliest first."""
        chain = [self]
        while chain[0].origin:
            chain.insert(0, chain[0].origin)
        return chain

    @property
    def ends_program(self) -> bool:
        """A traceback starts where the exception was caught, so one that was not starts at the very top."""
        return bool(self.frames) and self.frames[0].name in ("<module>", "_run_module_as_main", "")


def signal_in(text: str) -> int | None:
    if match := _SIGNAL.search(text):
        return SIGNALS[match[1]] if match[1] else _BY_NAME.get(match[2]) if match[2] else int(match[3])
    return None


def is_error_message(line: str) -> bool:
    """Jobs print such lines and go on, so one counts only after an exit status has shown that the job failed."""
    return bool(_ERROR_MESSAGE.search(line))


def report_in(line: str, rank: int | None) -> Failure | None:
    if not _WORTH_A_LOOK.search(line):
        return None
    if match := ALONE.search(line):
        start = max(line.rfind(each, 0, match.start() + 1) for each in ("slurmstepd", "srun:", "[Rank"))
        said_by = re.search(r"\[Rank (\d{1,6})\]", line)
        return Failure("report", line[max(start, 0) :].strip(), rank=int(said_by[1]) if said_by else rank)
    if match := _UNCAUGHT_IN_CPP.search(line):
        error = next(filter(None, match.groups())).rpartition("terminated with exception: ")[2]
        return Failure("report", error, rank=rank, status=-6, wraps=True)
    if match := _MPI.search(line):
        return Failure("report", match[0], rank=int(match[1]), status=-int(match[2]))
    if match := _LAUNCHER.search(line):
        return Failure("report", line[match.start() :].strip(), status=int(next(filter(None, match.groups()))))
    if match := _SHELL.search(line):
        return Failure("report", line[match.start(1) :].strip(), rank=rank, status=-SIGNALS[match[1]])
    return None
