"""Starting the job, and trainwatch's own helpers."""

import ctypes
import errno
import os
import signal
import sys

from trainwatch import stderr

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_PTRACER = 0x59616D61


def python_running(module: str, label: str, path: list[str]) -> list[str]:
    """Isolated, so that nothing in the job's folder or PYTHONPATH can stand in for a module of ours."""
    code = f"import sys; sys.path += {path!r}; from {module} import main; main()"
    return [sys.executable, "-I", "-S", "-c", code, f"trainwatch-{label}"]


def name_this_process(name: str) -> None:
    """Keeps `killall python` from reaching trainwatch as well as the job."""
    try:
        with open("/proc/self/comm", "w") as comm:
            comm.write(name)
    except OSError:
        pass


def name_of(pid: int) -> str:
    try:
        with open(f"/proc/{pid}/comm", errors="replace") as comm:
            return "".join(comm.read().split())
    except OSError:
        return ""


def adopt_orphans() -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def children_so_far() -> list[str]:
    """A shell that execs trainwatch leaves it its children, such as the tee of `> >(tee log)`. They are not the job."""
    try:
        with open(f"/proc/self/task/{os.getpid()}/children") as children:
            return children.read().split()
    except OSError:
        return []


def say(text: str) -> None:
    try:
        stderr.write(f"trainwatch: {text}\n".encode(errors="replace"))
    except OSError:
        pass


def start_job(
    command: list[bytes],
    environment: dict[bytes, bytes],
    outputs: dict[int, int],
    mask: list[int],
    ignored: list[int],
    terminal: int | None,
) -> int:
    """`ignored` are the signals that the job starts with ignored. With a `terminal`, the job leads its own group."""
    front = os.getpid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():
        if terminal is not None:
            try:
                os.setpgid(pid, pid)  # both sides do it, as in a shell, since either may run first
            except OSError:
                pass
        return pid
    status = 126
    try:
        if terminal is not None:
            os.setpgid(0, 0)
            pass_terminal(terminal, holder=front, to=os.getpid())
        for standard, ours in outputs.items():
            os.dup2(ours, standard)
        _prctl(_PR_SET_PTRACER, front)  # Yama: lets front's descendants read the job's stacks
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            os.execvpe(command[0], command, environment)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            os.execve("/bin/sh", [b"sh", b"-c", b'"$0" "$@"', *command], environment)  # a script with no #! line
    except OSError as error:
        status = 127 if error.errno == errno.ENOENT else 126
        say(f"error: cannot run {os.fsdecode(command[0])}: {error.strerror}. Check the file, and its #! line")
    finally:
        os._exit(status)


def pass_terminal(terminal: int, holder: int, to: int) -> bool:
    """Makes the group `to` the terminal's foreground, if the group `holder` is. Returns whether it did."""
    try:
        if os.tcgetpgrp(terminal) != holder:
            return False
        os.tcsetpgrp(terminal, to)
    except OSError:  # the terminal has hung up, or the group has ended
        return False
    return True


def start_helper(arguments: list[str], keep: list[int], group: int | None, folder: str | None = None) -> int:
    """The helper joins that process group, or with None has a session of its own.

    It inherits front's blocked signals, and no descriptor but those in `keep`.
    """
    if pid := os.fork():
        return pid
    try:
        if group is None:
            os.setsid()
        elif group != os.getpgrp():
            os.setpgid(0, group)
        if folder:
            os.chdir(folder)
        nothing = os.open(os.devnull, os.O_RDWR)
        for standard in {0, 1, 2} - set(keep):
            os.dup2(nothing, standard)
        for fd in keep:
            os.set_inheritable(fd, True)
        os.execve(arguments[0], arguments, {**os.environ, "MALLOC_ARENA_MAX": "1"})
    finally:
        os._exit(125)


def start_script(name: str, fds: list[int], group: int | None, *numbers: int) -> int:
    """No "trainwatch" in its command line, so that killing trainwatch by name leaves the output flowing."""
    python = os.path.realpath(sys.executable)
    arguments = [python, "-I", "-S", name, *map(str, [*fds, *numbers])]
    return start_helper(arguments, fds, group, os.path.join(PACKAGE, "job"))


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *(ctypes.c_ulong(each) for each in (value, 0, 0, 0)))
