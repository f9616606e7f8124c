"""Says what a watcher cannot see of its job, and what the user can do about that."""

from trainwatch.history.history import History
from trainwatch.model.stacks import Endpoint, EndpointKind

_STREAMS = {1: "stdout", 2: "stderr"}
_START_IT = "start it with `trainwatch run --`"
_NO_PROBE = (
    "an attached job has no probe, so optimizer steps are not counted, and values that go only to W&B or MLflow are "
    f"not seen. To see them, {_START_IT}"
)


def unseen(history: History) -> dict[str, str]:
    """Returns a text for each topic. Each begins in lower case, so that it can follow "trainwatch:"."""
    texts = {}
    if history.started.mode == "attach":
        if unreadable := _unreadable_output(history):
            texts["output"] = unreadable
        texts["no probe"] = _NO_PROBE
    if history.stacks_denied:
        reason, _, fix = history.stacks_denied.partition(". ")
        texts["stacks denied"] = no_stacks(reason, fix)
    return texts


def no_stacks(reason: str | None, fix: str) -> str:
    return f"no Python stacks ({reason}), so a stall will be reported without its line. {fix}"


def _unreadable_output(history: History) -> str | None:
    """Reading a terminal or a pipe would take the data from its reader. A `tee` behind it has its file followed."""
    output, dumps = history.output, history.threads.latest  # A job that shows no steps keeps its last dump.
    dump = next((dumps[trainer.pid] for trainer in history.processes.trainers() if trainer.pid in dumps), None)
    if dump is None:
        return None
    # A dump lists no sockets, and no devices such as /dev/null.
    endpoints = dict.fromkeys(_STREAMS, Endpoint(EndpointKind.UNKNOWN))
    endpoints |= {file.fd: file.endpoint for file in dump.files if file.fd in _STREAMS}
    closed = {fd: endpoint for fd, endpoint in endpoints.items() if endpoint.kind is not EndpointKind.FILE}
    kinds = {endpoint.kind for endpoint in closed.values()}
    is_copied = kinds == {EndpointKind.PIPE} and bool(output.last_lines)
    if not closed or is_copied or output.losses.count:
        return None
    streams = "output" if len(closed) == len(_STREAMS) else _STREAMS[next(iter(closed))]
    if EndpointKind.TERMINAL in kinds:
        terminal = next(endpoint for endpoint in closed.values() if endpoint.kind is EndpointKind.TERMINAL)
        destination = f"a terminal ({terminal.address})"
    else:
        destination = "a pipe" if EndpointKind.PIPE in kinds else "a socket or a device"
    return (
        f"cannot read the job's {streams}, which goes to {destination}, so the steps, losses and errors that it prints "
        f"there are not seen. If it also writes a log, attach with --log FILE. Otherwise {_START_IT}"
    )
