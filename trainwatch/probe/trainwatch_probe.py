"""trainwatch's probe, which the job's Pythons import at start-up through sitecustomize.py or trainwatch.pth.

This file has what every other one needs, and what must happen before the job's first line. The job waits for it, so
all else is in the files beside it, which are loaded when needed. The probe never raises, prints or imports a framework,
and leaves the job's streams alone. The syntax is that of Python 2.7 and 3.6.
"""

import os
import sys
import time

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    from trainwatch.probe import trainwatch_layout as layout
else:
    import trainwatch_layout as layout  # This folder stays on sys.path until _restore_search_path() has run.

HERE = os.path.dirname(os.path.abspath(__file__))
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_HIGHEST_FD = 4095  # The kernel's table of descriptors grows to hold the highest one, so this is not the maximum.
_HAS_VARARGS = 0x04  # This is inspect.CO_VARARGS.
_SPARE_BYTES = 4 << 20  # This is enough to compile and run what describes a failure.
# The probe's own calls can raise the exceptions that these define.
_PACKAGES_CALLED = ("builtins", "ctypes", "json", "struct", "numpy", "torch", "jax", "jaxlib", "tensorflow")
# This is importlib.machinery.SourceFileLoader, without the cost of that import. Python 2.7 loads no further file.
_FileLoader = getattr(sys.modules.get("_frozen_importlib_external"), "SourceFileLoader", None)  # type: Any

# job/injection.py sets the variable. The descriptors are those of the front process.
_front_pid, _table_fd, _other_fds, _run_name = (os.environ.get("TRAINWATCH_PROBE", "").split(":") + [""] * 4)[:4]
_faults_fd, messages_fd, _options = (_other_fds.split(",") + [""] * 2)[:3]
options = _options.split("+")

must_lend_to_children = False
fault_dump_fd = None  # type: Any  # faulthandler writes to this, for as long as the probe has it on.
# Under a ulimit, a job that fails may have left no memory at all. This is given up then. Until then it is not touched.
spare_memory = []  # type: Any


class real(object):
    """Keeps functions as they were at start-up. A job's tests may later patch `os`, `open` and the clock."""

    open, read, close, readlink, access, stat = os.open, os.read, os.close, os.readlink, os.access, os.stat
    getpid, sleep, write = os.getpid, time.sleep, os.write
    pread, pwrite = getattr(os, "pread", None), getattr(os, "pwrite", None)  # type: Any, Any
    monotonic = getattr(time, "monotonic", None)  # type: Any
    cpu_time = getattr(time, "thread_time", getattr(time, "process_time", None))  # type: Any
    read_write, append, without_waiting = os.O_RDWR, os.O_WRONLY | os.O_APPEND, os.O_NONBLOCK


def open_table():
    # type: () -> int
    """Opens the shared table. The caller closes it, so that the job never sees a descriptor of ours for long."""
    return open_file_of_front(_table_fd, real.read_write)


def send(topic, content):
    # type: (str, Any) -> None
    """Sends anything that JSON can hold to sensors/messages.py. It never waits, but may raise OSError."""
    load("trainwatch_messages").send(topic, content)


def try_to_send(topic, content):
    # type: (str, Any) -> None
    """Drops the message if the pipe is full, the descriptors are used up, or trainwatch has gone."""
    try:
        send(topic, content)
    except OSError:
        if is_jobs_exception():  # The TimeoutError of an alarm is an OSError too.
            raise


def open_file_of_front(fd, flags):
    # type: (str, int) -> int
    folder = "/proc/%s/fd/" % _front_pid
    if _run_name not in real.readlink(folder + _table_fd):  # trainwatch has gone, and another process has its pid.
        raise OSError(folder)
    return real.open(folder + fd, flags)


def load(name):
    # type: (str) -> Any
    """Runs a file that lies beside this one, once, and returns it as a module that has `probe` and `layout`."""
    if name not in sys.modules:
        # This uses and keeps the file's bytecode, as an import does. But it needs no sys.path and takes no lock.
        code = _FileLoader(name, "%s/%s.py" % (HERE, name)).get_code(name)
        module = type(sys)(name)
        vars(module).update(probe=_this_module, layout=layout, __code__=code)
        exec(code, vars(module))
        sys.modules[name] = module  # torch.compile imports the module of each function that it traces.
    return sys.modules[name]


def is_jobs_exception():
    # type: () -> bool
    """Decides whether the current exception was thrown in by the job, and so must be raised again. Every `except` asks.

    A signal handler runs in the middle of whatever code the main thread is in. Its file tells nothing, since torch
    and the standard library have handlers too. Another thread may throw in an exception as well, and leaves no frame.
    """
    kind, _, trace = sys.exc_info()  # type: Any, Any, Any
    if kind is MemoryError or kind is RecursionError:  # There may be no room to look further.
        return False
    while trace is not None:
        if not trace.tb_frame.f_code.co_filename.startswith(HERE) and _is_of_handler(trace.tb_frame):
            return True
        trace = trace.tb_next
    return kind is TimeoutError or kind.__module__.partition(".")[0] not in _PACKAGES_CALLED


def _is_of_handler(frame):
    # type: (Any) -> bool
    """A handler is given the frame that it interrupts, as a debugger is. One that deletes it is found by its signal."""
    import _signal  # type: ignore[import-not-found,unused-ignore]

    code = frame.f_code
    given = [frame.f_locals.get(name) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & _HAS_VARARGS:
        rest = frame.f_locals.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
        given += rest if type(rest) is tuple else ()
    handlers = [getattr(_signal.getsignal(number), "__code__", None) for number in range(1, _signal.NSIG)]
    return any(type(value) is type(frame) for value in given) or code in handlers


def _restore_search_path():
    # type: () -> None
    """Takes the probe's folder out of sys.path, and out of a PYTHONPATH that the user had not set."""
    global must_lend_to_children
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != HERE]
    if os.environ.get("PYTHONPATH") in (HERE, HERE + "/"):  # It was unset or empty, and only lent to this Python.
        if os.environ.pop("PYTHONPATH") != HERE:
            os.environ["PYTHONPATH"] = ""
        # Where trainwatch.pth is not installed, the children need the loan too.
        must_lend_to_children = "sitecustomize" in sys.modules
        if must_lend_to_children and "subprocess" in sys.modules:  # Otherwise this waits for that import.
            load("trainwatch_children").lend_to_children()


def _allow_stack_dumps():
    # type: () -> None
    with open("/proc/sys/kernel/yama/ptrace_scope", "rb") as scope:
        is_needed = scope.read().strip() == b"1"
    if is_needed:
        os.close(open_table())  # This fails if the pid is no longer that of trainwatch.
        __import__("trainwatch_yama").allow_tracing_by(int(_front_pid))


def _announce():
    # type: () -> None
    """Tells the watcher that the probe is here, and where to find output that this Python has not yet flushed."""
    pid = os.getpid()
    table = open_table()
    stdout = {
        "pid": pid,
        "stream": id(sys.stdout),
        "stream_type": id(type(sys.stdout)),
        "list_type": id(list),
        "bytes_type": id(bytes),
        "object_header": object.__basicsize__,
        "string_header": "".__sizeof__() - 1,
    }
    try:
        os.pwrite(table, _pack([pid, 0]), layout.step_slot_at(pid))
        os.pwrite(table, _pack([stdout[field] for field in layout.STDOUT_FIELDS]), layout.stdout_slot_at(pid))
    finally:
        os.close(table)


def _pack(numbers):
    # type: (Any) -> bytes
    """Encodes numbers for the table, without the cost of importing struct."""
    return b"".join(number.to_bytes(layout.NUMBER_BYTES, sys.byteorder) for number in numbers)


def _start_fault_dump():
    # type: () -> None
    """Runs faulthandler with a file of the watcher's, since descriptor 2 may be any file by the time of a crash."""
    global fault_dump_fd
    import faulthandler

    # The number is far above the job's own, so that a job which closes all descriptors does not use it again.
    number = min(os.sysconf("SC_OPEN_MAX") - 1, _HIGHEST_FD)
    if faulthandler.is_enabled() or os.path.lexists("/proc/self/fd/%d" % number):
        return
    fd = open_file_of_front(_faults_fd, real.append)
    try:
        os.dup2(fd, number, inheritable=False)
    finally:
        os.close(fd)
    faulthandler.enable(number)
    fault_dump_fd = number


def _observe_imports():
    # type: () -> None
    sys.meta_path.insert(0, load("trainwatch_imports").observer)


def _prepare_for_exit():
    # type: () -> None
    import atexit

    atexit.register(_at_exit)
    spare_memory.append(bytes(_SPARE_BYTES))


def _at_exit():
    # type: () -> None
    del spare_memory[:]
    try:
        load("trainwatch_exit").run()
    except Exception:
        if is_jobs_exception():
            raise


def _start():
    # type: () -> None
    parts = [_allow_stack_dumps, _restore_search_path]
    if sys.version_info >= (3, 6):
        parts += [_announce, _start_fault_dump, _observe_imports, _prepare_for_exit]
    for part in parts:
        try:
            part()
        except Exception:  # None of the job's code has run yet, so it has no signal handlers.
            pass


_this_module = sys.modules[__name__]
if __name__ == "trainwatch_probe":
    _start()
