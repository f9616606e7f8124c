"""The process that the shell sees: it waits for the job, passes signals on, and ends as the job ended.

To the analyser it writes lines: `helper PID`, `begin`, `interrupt`, `terminate SENDER`, `exit STATUS`, `hurry`, and
`unwanted` for any signal that asks the job to end. The analyser writes back `stop SECONDS` before it stops the job,
`wait SECONDS` when it needs that much longer to end, and `restart SECONDS` once it has written the next analyser's
assignment over its own.
"""

import marshal
import os
import resource
import select
import signal
import sys
import time

from trainwatch import memfd
from trainwatch.job import injection, spawn
from trainwatch.job.channels import Channel, let_go_of, open_channels
from trainwatch.job.group import OwnGroup, terminal_to_share
from trainwatch.job.signals import ENDS, HANDLED, STOPS, Witness

STOPPED_BY_TRAINWATCH = 124
ANALYSER_MAY_TAKE_S = 5.0  # for its last line and its files, once the job has ended
ANALYSER_IN_A_HURRY_S = 1.0
JOB_MAY_TAKE_TO_SUSPEND_S = 10.0


class Front:
    def __init__(self, job: int, channels: list[Channel], terminal: int | None) -> None:
        self.job, self.channels = job, channels
        self.own_group = None if terminal is None else OwnGroup(job, terminal)
        self.status: int | None = None
        self.job_is_stopped = False
        self.suspend_until = 0.0
        self.hurried = self.is_told_to_end = False
        self.restart_after_s: float | None = None
        self.spec = memfd.create("trainwatch-assignment")
        self.analyser: int | None = None
        self.analyser_is_stopped = False
        self.witness: Witness | None = None
        self.job_alive, self.job_alive_end = os.pipe()
        self.their_news, self.news = os.pipe()
        self.replies, self.their_replies = os.pipe()
        os.set_blocking(self.news, False)
        os.set_blocking(self.replies, False)

    def start_analyser(self, command: list[str], spec: bytes, probe_files: list[int]) -> None:
        os.write(self.spec, spec)
        assignment_fd = os.dup(self.spec)
        taps = [channel.analyser_end for channel in self.channels]
        theirs = [assignment_fd, self.their_news, self.their_replies, *taps]
        # Copies, since the job may have ended before the analyser can ask it where its output goes.
        files = [os.dup(fd) for fd in (1, 2) if os.path.isfile(f"/proc/self/fd/{fd}")]
        arguments = [self.job, assignment_fd, self.their_news, self.their_replies]
        lists = [",".join(map(str, fds)) for fds in (probe_files, taps, files)]
        keep = [2, *theirs, *files, *probe_files]
        try:
            self.analyser = spawn.start_helper([*command, *map(str, arguments), *lists], keep, group=None)
        except OSError as error:
            spawn.say(f"the watcher could not start ({error.strerror}). The job goes on, unwatched")
        for fd in [*theirs, *files]:
            os.close(fd)

    def keep_helpers_running(self) -> None:
        try:
            for channel in self.channels:
                if channel.relay is None and not channel.closed:
                    channel.start_relay(self.job, self.job_alive)
                    self.tell(f"helper {channel.relay}")
            if self.witness is None and self.status is None:
                self.witness = Witness()
                self.tell(f"helper {self.witness.pid}")
            if self.own_group and self.witness and self.own_group.deputy is None and self.status is None:
                self.tell(f"helper {self.own_group.start_deputy(self.witness.pid)}")
        except OSError:  # out of processes or memory for now; the next turn tries again
            pass

    def wait_for_job(self) -> int:
        while self.status is None:
            self.turn(1.0)
        if own_group := self.own_group:
            self.own_group = None
            for number, sender in own_group.close():
                self.note_signal(number, sender)
                own_group.pass_to_pipeline(number, sender)
        return self.status

    def wait_for_output(self) -> None:
        """As long as the reader takes: the bare job would have waited for it too."""
        os.close(self.job_alive_end)
        while not self.hurried and (behind := [each for each in self.channels if not self.has_caught_up(each)]):
            select.select([each.drained for each in behind if each.drained >= 0], [], [], 0.05)
            self.turn(0.001)

    def has_caught_up(self, channel: Channel) -> bool:
        if channel.closed or channel.relay is None:
            return channel.closed
        if not select.select([channel.drained], [], [], 0)[0]:
            return False
        self.turn(0.005)  # a relay that was killed closes that pipe too, and is then replaced
        return channel.closed or bool(select.select([channel.drained], [], [], 0)[0])

    def wait_for_analyser(self) -> bool:
        """True if it was the analyser that stopped the job."""
        self.tell(f"exit {self.status}")
        deadline, has_stopped, was_hurried = time.monotonic() + ANALYSER_MAY_TAKE_S, False, False
        while True:
            for word, detail in self.read_replies():
                has_stopped |= word == "stop"
                if word == "restart":
                    self.restart_after_s = float(detail)
                elif not was_hurried:
                    deadline += float(detail)
            if self.hurried and not was_hurried:
                self.tell("hurry")
                deadline, was_hurried = min(deadline, time.monotonic() + ANALYSER_IN_A_HURRY_S), True
            if not self.analyser or self.analyser_is_stopped or time.monotonic() >= deadline:
                break
            self.turn(0.1)
        for helper in filter(None, [self.analyser, self.witness.pid if self.witness else None]):
            os.kill(helper, signal.SIGKILL)
        if self.witness:
            os.waitpid(self.witness.pid, 0)
            self.witness = None
        return has_stopped

    def may_restart(self) -> bool:
        """After the pause. Any signal that would have ended the job calls it off."""
        until = time.monotonic() + (self.restart_after_s or 0.0)
        while not self.is_told_to_end and time.monotonic() < until:
            self.turn(min(1.0, max(0.0, until - time.monotonic())))
        if self.restart_after_s is not None and self.is_told_to_end:
            spawn.say("the restart is called off")
        return self.restart_after_s is not None and not self.is_told_to_end

    def read_replies(self) -> list[list[str]]:
        try:
            return [line.split(" ", 1) for line in os.read(self.replies, 1 << 16).decode().splitlines()]
        except BlockingIOError:
            return []

    def turn(self, timeout_s: float) -> None:
        received = signal.sigtimedwait(HANDLED, timeout_s)
        # When a stop cuts the wait short and the time has run out, Python returns an answer that it never filled in.
        if received and received.si_signo in HANDLED and received.si_signo != signal.SIGCHLD:
            self.pass_on(received.si_signo, received.si_pid)
        self.follow_own_group()
        self.reap()
        self.keep_helpers_running()
        if self.job_is_stopped and time.monotonic() < self.suspend_until:
            self.suspend()

    def pass_on(self, number: int, sender: int) -> None:
        """Gives the job a signal that front got, unless the job has had it already."""
        own_group = self.own_group
        if sender == os.getpid():  # it was meant for the rest of the pipeline
            self.was_sent_to_group(number)
            return
        if own_group and own_group.lends_terminal_for(number, sender):
            self.was_sent_to_group(number)
            return
        self.note_signal(number, sender)
        if self.status is not None:
            self.hurried |= number in ENDS and spawn.name_of(sender) != "slurmstepd"  # which gives time before KILL
            return
        sent_to_group = self.was_sent_to_group(number)
        try:
            if own_group and sent_to_group:
                own_group.pass_to_job(number, sender)
            elif sender != self.job and not (sent_to_group and os.getpgid(self.job) == os.getpgrp()):
                os.kill(self.job, number)
        except OSError:  # such as sudo, which is no longer ours to signal
            pass

    def follow_own_group(self) -> None:
        """Hears of the signals that reached the job's own group, where front is not."""
        if own_group := self.own_group:
            for number, sender in own_group.take_signals():
                if not own_group.gets_terminal_for(number, sender):
                    self.note_signal(number, sender)
                    own_group.pass_to_pipeline(number, sender)

    def was_sent_to_group(self, number: int) -> bool:
        return self.witness is not None and self.witness.also_got(number)

    def note_signal(self, number: int, sender: int) -> None:
        if number in ENDS and sender != self.job and signal.getsignal(number) != signal.SIG_IGN:
            self.is_told_to_end = True
            self.tell("unwanted")
        if number == signal.SIGTERM and sender != self.job:
            self.tell(f"terminate {spawn.name_of(sender)}")
        if number == signal.SIGINT:
            self.tell("interrupt")
        if number in STOPS:
            self.suspend_until = time.monotonic() + JOB_MAY_TAKE_TO_SUSPEND_S
        if number in (signal.SIGWINCH, signal.SIGCONT) and sum(each.copy_size() for each in self.channels):
            try:  # the job may have read the old size already
                os.killpg(self.job if self.own_group else 0, signal.SIGWINCH)
            except OSError:
                pass

    def suspend(self) -> None:
        """Ctrl-Z has stopped the job. The shell takes the terminal back once its own child stops."""
        self.suspend_until = 0.0
        # A shell takes a pipeline for stopped only when all of it is, and the terminal told only the job's group.
        os.kill(0 if self.own_group else os.getpid(), signal.SIGTSTP)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
        # Front gets here after `fg` or `bg`, or at once where there is no shell and the kernel drops the signal.
        if self.own_group:
            if signal.sigtimedwait([signal.SIGCONT], 0):
                self.was_sent_to_group(signal.SIGCONT)
                self.note_signal(signal.SIGCONT, 0)
            self.own_group.resume()

    def reap(self) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            except ChildProcessError:
                return
            if pid == 0:
                return
            if os.WIFSTOPPED(status) or os.WIFCONTINUED(status):
                self.note_stop(pid, os.WIFSTOPPED(status))
                if (
                    pid == self.job
                    and os.WIFSTOPPED(status)
                    and os.WSTOPSIG(status) == signal.SIGTSTP
                    and self.own_group
                ):
                    self.note_signal(signal.SIGTSTP, pid)  # it may have sent that to itself alone
            else:
                self.note_end(pid, os.waitstatus_to_exitcode(status))

    def note_stop(self, pid: int, stopped: bool) -> None:
        if pid == self.job:
            self.job_is_stopped = stopped
        elif pid == self.analyser:
            self.analyser_is_stopped = stopped
        elif stopped and pid in [self.witness and self.witness.pid, *(each.relay for each in self.channels)]:
            os.kill(pid, signal.SIGCONT)  # a stopped relay would block the job

    def note_end(self, pid: int, status: int) -> None:
        if pid == self.job:
            self.status, self.job_is_stopped = status, False
        elif pid == self.analyser:
            self.analyser = None
            # A full stderr must not block front, which the job's signals pass through.
            if status and self.status is None and select.select([], [2], [], 0)[1]:
                spawn.say("the watcher has died. The job goes on, unwatched")
        elif self.own_group and pid == self.own_group.deputy:
            self.own_group.deputy = None
        elif self.witness and pid == self.witness.pid:
            if self.own_group:
                self.own_group.end_deputy()  # it keeps an eye on this witness, and the next is another process
            self.witness.close()
            self.witness = None
        for channel in self.channels:
            if pid == channel.relay:
                channel.relay = None
                if status == 0:
                    channel.close()
        if status > 0 and pid != self.job and self.status is None:
            time.sleep(0.02)  # a helper that fails at once must not be restarted at full speed

    def tell(self, line: str) -> None:
        try:
            os.write(self.news, f"{line}\n".encode())
        except OSError:
            pass


def end_as(status: int) -> None:
    """By the job's own signal: after exit(130), a shell loop would take Ctrl-C for handled and start the next run."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
        status = 128 - status  # PID 1 cannot be killed from inside
    os._exit(status)


def close_inherited() -> None:
    """They are the job's now, and whoever is at their other end must see it close them."""
    let_go_of(0)
    try:
        fds = [int(name) for name in os.listdir("/proc/self/fd")]
    except OSError:
        fds = list(range(1024))
    for fd in fds:
        try:
            if fd > 2 and os.get_inheritable(fd):
                os.close(fd)
        except OSError:
            continue


def start_again(plan: dict[str, object], spec: bytes) -> None:
    """A fresh front inherits what the first did, and nothing else."""
    try:
        fd = memfd.create("trainwatch-plan", is_inherited=True)
        os.write(fd, marshal.dumps({**plan, "assignment": spec}))  # type: ignore[arg-type,unused-ignore]
        os.execv(sys.executable, [*sys.orig_argv[:-1], str(fd)])
    except OSError as error:
        spawn.say(f"the job cannot be started again ({error.strerror})")


def main() -> None:
    with open(int(sys.argv[-1]), "rb") as file:
        file.seek(0)
        plan = marshal.load(file)
    # A closed stdin, stdout or stderr stays closed for the job, and none of our descriptors takes its number.
    while (placeholder := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(placeholder)
    spawn.name_this_process("trainwatch")
    spawn.adopt_orphans()
    if plan["restarts"] and os.path.isfile("/proc/self/fd/0"):  # each start reads the same input
        os.lseek(0, plan.setdefault("stdin_at", os.lseek(0, 0, os.SEEK_CUR)), os.SEEK_SET)
    strangers = spawn.children_so_far()
    environment = dict(plan["environment"])
    terminal = terminal_to_share()
    try:
        probe_files = list(injection.add_probe(environment, plan["command"])) if plan["probe"] else []
        channels = open_channels(keep_stdout=plan["restarts"]) if plan["relay"] else []
        outputs = {target: channel.job_end for channel in channels for target in channel.targets}
        job = spawn.start_job(plan["command"], environment, outputs, plan["mask"], plan["ignored"], terminal)
    except OSError as error:
        spawn.say(f"error: cannot start the job: {error.strerror}. Check the limits that `ulimit -a` shows")
        os._exit(125)
    if not plan["restarts"]:
        close_inherited()
    names = [channel.name for channel in channels]
    for channel in channels:
        os.close(channel.job_end)
    front = Front(job, channels, terminal)
    front.keep_helpers_running()
    for pid in strangers:
        front.tell(f"helper {pid}")
    front.tell("begin")
    front.start_analyser([*plan["analyser"], ",".join(names)], plan["assignment"], probe_files)
    status = front.wait_for_job()
    front.wait_for_output()
    was_stopped = front.wait_for_analyser()
    if front.may_restart():
        start_again(plan, os.pread(front.spec, os.fstat(front.spec).st_size, 0))
    end_as(STOPPED_BY_TRAINWATCH if was_stopped else status)
