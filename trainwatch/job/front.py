"""The process that the shell sees: it starts the job, waits for it, and ends as the job ended."""

import marshal
import os
import resource
import select
import signal
import sys
import time

from trainwatch import memfd
from trainwatch.job import helpers, injection, spawn
from trainwatch.job.analyser_link import AnalyserLink
from trainwatch.job.channels import Channel, open_channels, point_at_devnull
from trainwatch.job.forwarding import SignalForwarder
from trainwatch.job.group import OwnGroup, terminal_to_share
from trainwatch.job.planner import reserve_standard_fds
from trainwatch.job.signals import HANDLED
from trainwatch.job.statuses import STOPPED_BY_TRAINWATCH, TRAINWATCH_FAILED

# Once the job has ended, the analyser gets this long for its last line and its files, and less after Ctrl-C.
ANALYSER_MAY_TAKE_S = 5.0
ANALYSER_IN_A_HURRY_S = 1.0

# A signal or a child's end cuts each of these waits short. They limit only how late anything else is noticed.
_IDLE_WAIT_S = 1.0
_ANALYSER_WAIT_S = 0.1
_RELAY_END_WAIT_S = 0.005
_SIGNAL_CHECK_S = 0.001

_DRAIN_WAIT_S = 0.05  # No signal is handled during this wait, so it is short.
_PAUSE_AFTER_FAILURE_S = 0.02  # A helper that fails at once must not be restarted at full speed.


class Front:
    """Runs the loop that takes signals, reaps children and replaces helpers, through each phase of the job's end."""

    def __init__(self, job: int, channels: list[Channel], terminal: int | None) -> None:
        own_group = None if terminal is None else OwnGroup(job, terminal)
        self.analyser = AnalyserLink()
        self._forwarder = SignalForwarder(job, own_group, channels, self.analyser)
        self._job = job
        self._channels = channels
        self._status: int | None = None  # It is negative if a signal ended the job.
        self._job_is_stopped = False
        self._restart_after_s: float | None = None
        # The relays learn that the job has ended when front closes the write end.
        self._job_alive, self._job_alive_write_end = os.pipe()

    def keep_helpers_running(self) -> None:
        try:
            for channel in self._channels:
                if channel.relay is None and not channel.closed:
                    channel.start_relay(self._job, self._job_alive)
                    self.analyser.send(f"helper {channel.relay}")
            if self._status is None:
                self._forwarder.keep_helpers_running()
        except OSError:  # There are no processes or no memory left for now. The next iteration tries again.
            pass

    def wait_for_job(self) -> int:
        """Returns the job's exit status, or the negative number of the signal that ended it."""
        while self._status is None:
            self._handle_events(_IDLE_WAIT_S)
        self._forwarder.close_own_group()
        return self._status

    def wait_for_output(self) -> None:
        """Waits until the job's output has been passed on, however slow its reader is. A bare job would wait too."""
        os.close(self._job_alive_write_end)
        while not self._forwarder.is_hurried:
            behind = [channel for channel in self._channels if not self._has_caught_up(channel)]
            if not behind:
                return
            select.select([channel.drained for channel in behind if channel.drained >= 0], [], [], _DRAIN_WAIT_S)
            self._handle_events(_SIGNAL_CHECK_S)

    def wait_for_analyser(self) -> bool:
        """Gives the analyser a limited time to finish, and then kills it. Returns whether it had stopped the job."""
        analyser = self.analyser
        analyser.send(f"exit {self._status}")
        deadline = time.monotonic() + ANALYSER_MAY_TAKE_S
        has_stopped_job = False
        was_hurried = False
        while True:
            for word, seconds in analyser.read_replies():
                has_stopped_job |= word == "stop"
                if word == "restart":
                    self._restart_after_s = float(seconds)
                elif not was_hurried:
                    deadline += float(seconds)
            if self._forwarder.is_hurried and not was_hurried:
                analyser.send("hurry")
                deadline = min(deadline, time.monotonic() + ANALYSER_IN_A_HURRY_S)
                was_hurried = True
            if not analyser.pid or analyser.is_stopped or time.monotonic() >= deadline:
                break
            self._handle_events(_ANALYSER_WAIT_S)
        if analyser.pid:
            os.kill(analyser.pid, signal.SIGKILL)
        self._forwarder.end_witness()
        return has_stopped_job

    def wait_for_restart(self) -> bool:
        """Waits out the pause before a restart, and returns whether there is to be one.

        Any signal that would have ended the job cancels it.
        """
        if self._restart_after_s is None:
            return False
        until = time.monotonic() + self._restart_after_s
        while not self._forwarder.is_told_to_end and time.monotonic() < until:
            self._handle_events(min(_IDLE_WAIT_S, max(0.0, until - time.monotonic())))
        if self._forwarder.is_told_to_end:
            spawn.say("the restart is cancelled, because a signal asked the job to end")
            return False
        return True

    def _has_caught_up(self, channel: Channel) -> bool:
        if channel.closed or channel.relay is None:
            return channel.closed
        if not channel.is_drained():
            return False
        self._handle_events(_RELAY_END_WAIT_S)  # A relay that was killed looks drained too, and is then replaced.
        return channel.closed or channel.is_drained()

    def _handle_events(self, timeout_s: float) -> None:
        """Waits for one signal, and then deals with all that has happened."""
        received = signal.sigtimedwait(HANDLED, timeout_s)
        # When a stop cuts the wait short and the time has run out, Python returns an answer that it never filled in.
        if received and received.si_signo in HANDLED and received.si_signo != signal.SIGCHLD:
            self._forwarder.pass_on(received.si_signo, received.si_pid, job_has_ended=self._status is not None)
        self._forwarder.follow_own_group()
        self._reap()
        self.keep_helpers_running()
        if self._job_is_stopped:
            self._forwarder.suspend_if_asked()

    def _reap(self) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            except ChildProcessError:
                return
            if pid == 0:
                return
            if os.WIFSTOPPED(status):
                self._note_stop(pid, is_stopped=True)
                if pid == self._job:
                    self._forwarder.note_job_stopped_by(os.WSTOPSIG(status))
            elif os.WIFCONTINUED(status):
                self._note_stop(pid, is_stopped=False)
            else:
                self._note_end(pid, os.waitstatus_to_exitcode(status))

    def _note_stop(self, pid: int, is_stopped: bool) -> None:
        if pid == self._job:
            self._job_is_stopped = is_stopped
        elif pid == self.analyser.pid:
            self.analyser.is_stopped = is_stopped
        elif is_stopped and self._is_relay_or_witness(pid):
            os.kill(pid, signal.SIGCONT)  # A stopped relay would block the job.

    def _is_relay_or_witness(self, pid: int) -> bool:
        witness = self._forwarder.witness
        return (witness is not None and pid == witness.pid) or any(pid == channel.relay for channel in self._channels)

    def _note_end(self, pid: int, status: int) -> None:
        if pid == self._job:
            self._status = status
            self._job_is_stopped = False
        elif pid == self.analyser.pid:
            self.analyser.pid = None
            if status and self._status is None and _stderr_has_room():
                spawn.say("the watcher has died. The job keeps running, but is not watched")
        else:
            self._forwarder.note_child_ended(pid)
        for channel in self._channels:
            if pid == channel.relay:
                channel.relay = None
                if status == 0:
                    channel.close()
        if status > 0 and pid != self._job and self._status is None:
            time.sleep(_PAUSE_AFTER_FAILURE_S)


def _stderr_has_room() -> bool:
    """Checks before a write, since a full stderr must not block front, which the job's signals pass through."""
    return bool(select.select([], [2], [], 0)[1])


def end_as(status: int) -> None:
    """Exits with the job's status, or dies of the job's signal.

    After a plain exit(130), a shell loop would take Ctrl-C for handled and start the next run.
    """
    if status < 0:
        number = -status
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        os.kill(os.getpid(), number)
        status = 128 + number  # PID 1 cannot be killed from inside, so it gives the status that a shell would.
    os._exit(status)


def close_inherited() -> None:
    """Closes stdin and other inherited descriptors, so that whoever is at their other end sees the job close them."""
    point_at_devnull(0)
    for fd in helpers.open_fds():
        try:
            if fd > 2 and os.get_inheritable(fd):
                os.close(fd)
        except OSError:
            continue


def wait_for_plan(planner: int, pipe: int, mask: list[int]) -> dict[str, object]:
    """Returns the planner's part of the plan, or ends as the planner did. Meanwhile a signal has its usual effect."""
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        with open(pipe, "rb") as file:
            plan: dict[str, object] = marshal.load(file)
    except EOFError:
        end_as(os.waitstatus_to_exitcode(os.waitpid(planner, 0)[1]))
    # From here on no signal is lost: it stays pending until the job is there to receive it.
    signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED)
    return plan


def start_again(plan: dict[str, object], spec: bytes) -> None:
    """Replaces this process by a fresh front, which inherits what the first one did and nothing else."""
    try:
        fd = memfd.create("trainwatch-plan", is_inherited=True)
        os.write(fd, marshal.dumps({**plan, "assignment": spec}))  # type: ignore[arg-type,unused-ignore]
        os.execv(sys.executable, [*sys.orig_argv[:-1], str(fd)])
    except OSError as error:
        spawn.say(f"the job cannot be restarted ({error.strerror})")


def main() -> None:
    """Runs the plan that launch.py has left in the descriptor named by the last argument."""
    with open(int(sys.argv[-1]), "rb") as file:
        file.seek(0)
        plan = marshal.load(file)
    reserve_standard_fds()
    spawn.name_this_process()
    inherited_children = spawn.children_so_far()
    if "planner" in plan:  # A restart has the whole plan.
        planner, from_planner = plan.pop("planner")
        plan |= wait_for_plan(planner, from_planner, plan["mask"])
        inherited_children = [pid for pid in inherited_children if pid != str(planner)]
    spawn.adopt_orphans()
    if plan["restarts"] and os.path.isfile("/proc/self/fd/0"):  # Each start of the job reads the same input.
        first_position = plan.setdefault("stdin_at", os.lseek(0, 0, os.SEEK_CUR))
        os.lseek(0, first_position, os.SEEK_SET)
    environment = dict(plan["environment"])
    terminal = terminal_to_share()
    try:
        options = plan["probe_options"]
        probe_files = [] if options is None else list(injection.add_probe(environment, plan["command"], options))
        channels = open_channels(keep_stdout=plan["restarts"]) if plan["relay"] else []
        outputs = {target: channel.job_end for channel in channels for target in channel.targets}
        job = spawn.start_job(plan["command"], environment, outputs, plan["mask"], plan["ignored"], terminal)
    except OSError as error:
        spawn.say_cannot_start(error)
        os._exit(TRAINWATCH_FAILED)
    if not plan["restarts"]:
        close_inherited()
    for channel in channels:
        os.close(channel.job_end)
    front = Front(job, channels, terminal)
    front.keep_helpers_running()
    for pid in inherited_children:
        front.analyser.send(f"helper {pid}")
    front.analyser.send("begin")
    analyser_command = [*plan["analyser"], ",".join(channel.name for channel in channels)]
    taps = [channel.analyser_end for channel in channels]
    front.analyser.start(analyser_command, plan["assignment"], job, probe_files, taps)
    status = front.wait_for_job()
    front.wait_for_output()
    was_stopped = front.wait_for_analyser()
    if front.wait_for_restart():
        start_again(plan, front.analyser.next_spec())
    end_as(STOPPED_BY_TRAINWATCH if was_stopped else status)
