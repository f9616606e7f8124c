"""Passes front's signals on to the job, each exactly once, and does front's part of the shell's job control."""

import os
import signal
import time

from trainwatch.ecosystem.startup_names import SLURM_STEP_DAEMON
from trainwatch.job import spawn
from trainwatch.job.analyser_link import AnalyserLink
from trainwatch.job.channels import Channel
from trainwatch.job.group import TERMINAL, OwnGroup
from trainwatch.job.signals import ENDS, STOPS, Witness

# A job may handle Ctrl-Z and stop only later. If it stops within this time, front takes Ctrl-Z for the reason.
JOB_MAY_TAKE_TO_SUSPEND_S = 10.0


class SignalForwarder:
    """Decides where each signal goes, with the help of the witness and the deputy, and tells the analyser of it."""

    def __init__(self, job: int, own_group: OwnGroup | None, channels: list[Channel], analyser: AnalyserLink) -> None:
        self.is_told_to_end = False  # A signal has asked the job to end, so it must not be restarted.
        self.is_hurried = False  # Such a signal came after the job's end, so front must not wait long.
        self.witness: Witness | None = None
        self._job = job
        self._own_group = own_group
        self._channels = channels
        self._analyser = analyser
        self._suspend_until = 0.0

    def keep_helpers_running(self) -> None:
        """Starts the witness and the deputy where they are missing. Raises OSError."""
        if self.witness is None:
            self.witness = Witness()
            self._analyser.send(f"helper {self.witness.pid}")
        if self._own_group and self._own_group.deputy is None:
            deputy = self._own_group.start_deputy(self.witness.pid)
            self._analyser.send(f"helper {deputy}")

    def note_child_ended(self, pid: int) -> None:
        """Forgets the witness or the deputy if that is what has ended, so that it is started again."""
        if self._own_group and pid == self._own_group.deputy:
            self._own_group.deputy = None
        elif self.witness and pid == self.witness.pid:
            if self._own_group:
                self._own_group.end_deputy()  # It watches this witness, and the next one is another process.
            self.witness.close()
            self.witness = None

    def end_witness(self) -> None:
        if self.witness:
            os.kill(self.witness.pid, signal.SIGKILL)
            os.waitpid(self.witness.pid, 0)
            self.witness = None

    def pass_on(self, number: int, sender: int, job_has_ended: bool) -> None:
        """Gives the job a signal that front got, unless the job has had it already."""
        own_group = self._own_group
        if sender == os.getpid():  # Front sent it to its own group, for the rest of the pipeline.
            self._clear_in_witness(number)
            return
        if own_group and own_group.lends_terminal_for(number, sender):
            self._clear_in_witness(number)
            return
        self._note_signal(number, sender)
        if job_has_ended:
            # Slurm sends TERM and then allows some time before KILL, so there is no need to hurry.
            self.is_hurried |= number in ENDS and spawn.name_of(sender) != SLURM_STEP_DAEMON
            return
        was_sent_to_group = self._was_sent_to_group(number)
        try:
            if own_group and was_sent_to_group:
                own_group.pass_to_job(number, sender)
            elif sender != self._job and not (was_sent_to_group and self._job_is_in_fronts_group()):
                os.kill(self._job, number)
        except OSError:  # The job may no longer be ours to signal, as when it is sudo.
            pass

    def follow_own_group(self) -> None:
        """Handles the signals that reached the job's own group, where front is not."""
        if own_group := self._own_group:
            for number, sender in own_group.take_signals():
                if not own_group.gets_terminal_for(number, sender):
                    self._note_signal(number, sender)
                    own_group.pass_to_pipeline(number, sender)

    def close_own_group(self) -> None:
        """Takes the terminal back once the job has ended, and handles the last signals that its group got."""
        if own_group := self._own_group:
            self._own_group = None
            for number, sender in own_group.close():
                self._note_signal(number, sender)
                own_group.pass_to_pipeline(number, sender)

    def note_job_stopped_by(self, number: int) -> None:
        """Treats SIGTSTP as Ctrl-Z even if the deputy did not get it, since a job may send it to itself alone."""
        if number == signal.SIGTSTP and self._own_group:
            self._note_signal(signal.SIGTSTP, self._job)

    def suspend_if_asked(self) -> None:
        """Stops front too, if Ctrl-Z has stopped the job. The shell takes the terminal back once its child stops."""
        if time.monotonic() >= self._suspend_until:
            return
        self._suspend_until = 0.0
        # A shell takes a pipeline for stopped only when all of it is, and the terminal signalled only the job's group.
        os.kill(0 if self._own_group else os.getpid(), signal.SIGTSTP)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
        # Front gets here after `fg` or `bg`, or at once where there is no shell and the kernel drops the signal.
        if self._own_group:
            if signal.sigtimedwait([signal.SIGCONT], 0):
                self._clear_in_witness(signal.SIGCONT)
                self._note_signal(signal.SIGCONT, TERMINAL)
            self._own_group.resume()

    def _note_signal(self, number: int, sender: int) -> None:
        """Draws the consequences of a signal for front and the analyser, whichever way it reached the job."""
        is_from_outside = sender != self._job
        if number in ENDS and is_from_outside and signal.getsignal(number) != signal.SIG_IGN:
            self.is_told_to_end = True
            self._analyser.send("unwanted")
        if number == signal.SIGTERM and is_from_outside:
            self._analyser.send(f"terminate {spawn.name_of(sender)}")
        if number == signal.SIGINT:
            self._analyser.send("interrupt")
        if number in STOPS:
            self._suspend_until = time.monotonic() + JOB_MAY_TAKE_TO_SUSPEND_S
        if number in (signal.SIGWINCH, signal.SIGCONT):
            self._copy_terminal_size()

    def _copy_terminal_size(self) -> None:
        resized = [channel for channel in self._channels if channel.copy_size()]
        if resized:
            try:  # The job may have read the old size already, so it is signalled again.
                os.killpg(self._job if self._own_group else 0, signal.SIGWINCH)
            except OSError:
                pass

    def _job_is_in_fronts_group(self) -> bool:
        return os.getpgid(self._job) == os.getpgrp()

    def _was_sent_to_group(self, number: int) -> bool:
        return self.witness is not None and self.witness.also_got(number)

    def _clear_in_witness(self, number: int) -> None:
        """Has the witness take its copy of the signal, which would otherwise answer for a later one."""
        self._was_sent_to_group(number)
