"""Describes a process that had no memory for an allocation, from the frames that the error still holds.

torch's observer of GPU memory is not used. It is called in the middle of an operator, on any thread, and also for the
failures that cuDNN's search for an algorithm expects. The error's text has the same figures.
`FailureScene` in model/tensor_memory.py defines the message. The syntax is that of Python 3.6.
"""

import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    from trainwatch.probe import trainwatch_layout as layout

    probe = None  # type: Any

_WORDINGS = ("out of memory", "DefaultCPUAllocator", "RESOURCE_EXHAUSTED")
_CAUSES_FOLLOWED = 5
_FRAMES_KEPT = 200  # Only a runaway recursion is deeper.
_ROWS_OF_EACH_SORT = 5
_TABLES_OF_A_MODULE = ("._modules", "._parameters", "._buffers")

# These read an exception directly, so that no property of the job's runs.
_arguments_of, _cause_of, _context_of, _traceback_of = (
    vars(BaseException)[name].__get__ for name in ("args", "__cause__", "__context__", "__traceback__")
)


def lack_of_memory_in(error):
    # type: (Any) -> Any
    """Returns the earliest exception of the chain that is about a lack of memory, or None."""
    found = None
    for _ in range(_CAUSES_FOLLOWED):
        if error is None:
            break
        texts = [argument for argument in _arguments_of(error) if type(argument) is str]
        if issubclass(type(error), MemoryError) or any(wording in text for text in texts for wording in _WORDINGS):
            found = error
        error = _context_of(error) if _cause_of(error) is None else _cause_of(error)
    return found


def describe_uncaught(error):
    # type: (Any) -> None
    error = lack_of_memory_in(error)
    if error is not None and "trainwatch_memory" in sys.modules:
        probe.load("trainwatch_tensors").guarded(describe, error)
    elif error is not None:
        describe(error)


def describe(error):
    # type: (Any) -> None
    """Sends as much as can be found with the memory that is left."""
    trace = _traceback_of(error)
    if trace is None:
        return
    heap_scan, allocators = probe.load("trainwatch_heap_scan"), probe.load("trainwatch_allocators")
    frames = heap_scan.stack_of(trace.tb_frame)
    while trace.tb_next is not None:
        trace = trace.tb_next
        frames.append(trace.tb_frame)
    frames = [frame for frame in frames[-_FRAMES_KEPT:] if not frame.f_code.co_filename.startswith(probe.HERE)]
    scene = {"function": trace.tb_frame.f_code.co_name, "line": trace.tb_lineno, "host": allocators.read_host()}
    try:
        scene["ulimit"] = allocators.nearest_ulimit()
        if "trainwatch_memory" in sys.modules:
            scene.update(probe.load("trainwatch_failed_step").describe(frames))
        if probe.load("trainwatch_listener").listener.request() != layout.SCANS_ARE_OFF:
            files, rows, _ = heap_scan.scan_frames(frames, searches_libraries=False)
            scene["scan"] = files, _suspects_among(rows)
    except (MemoryError, OSError):
        if probe.is_jobs_exception():
            raise
    probe.send("failed_allocations", scene)


def _suspects_among(rows):
    # type: (Any) -> Any
    """Returns the largest containers, graphs and single tensors. A model's many weights must not crowd out the rest."""
    by_sort = {}  # type: Any
    for row in rows:  # The largest come first.
        fields = dict(zip(layout.SCAN_ROW_FIELDS, row))
        if not (fields["holder"].startswith("torch.optim.") or fields["path"].endswith(_TABLES_OF_A_MODULE)):
            by_sort.setdefault((fields["has_graph"], fields["entries"] > 0), []).append(row)
    return [row for of_sort in by_sort.values() for row in of_sort[:_ROWS_OF_EACH_SORT]]
