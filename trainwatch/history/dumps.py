"""Passes on what each stack dump shows: the roles of processes, the code of a healthy step, and where pauses go."""

from collections import deque
from typing import TYPE_CHECKING

from trainwatch.ecosystem.frames import has_tag
from trainwatch.ecosystem.tags import Tag
from trainwatch.history.processes import Process
from trainwatch.history.threads import own_frames
from trainwatch.model import records
from trainwatch.model.stacks import EndpointKind, Frame, Thread

if TYPE_CHECKING:
    from trainwatch.history.history import History

STACKS_KEPT_BETWEEN_STEPS = 4  # These wait for the next step. A job that stalls must not pile them up.
# A step is on time if it comes within this many usual steps, or sample intervals if those are longer.
ON_TIME_STEPS = 2.5


class DumpInterpreter:
    def __init__(self, history: "History") -> None:
        self._history = history
        self._between_steps: deque[tuple[int, Thread]] = deque(maxlen=STACKS_KEPT_BETWEEN_STEPS)

    @property
    def _on_time_s(self) -> float:
        history = self._history
        return ON_TIME_STEPS * max(history.settings.sample_interval_s, history.progress.usual_step_s or 0.0)

    def feed(self, dump: records.StackDump) -> None:
        history = self._history
        history.threads.feed(dump)
        stepped_at = history.progress.stepped_at
        if stepped_at is not None and dump.t - stepped_at <= history.sample_lag_s:
            history.step_frames.dumps += 1
        for dumped in dump.processes:
            if dumped.fix:
                history.stacks_denied = f"{dumped.no_stacks}. {dumped.fix}"
            process = history.processes.live.get(dumped.pid)
            main_thread = next((thread for thread in dumped.threads if thread.key == dumped.pid), None)
            if process is None or main_thread is None:
                continue
            if history.progress.training or history.progress.midway:
                self._between_steps.append((dumped.pid, main_thread))
            frames, _ = own_frames(main_thread.frames or ())
            history.tensor_memories.note_stack(dump.t, dumped.pid, frames)
            for frame in frames:
                _learn_role(process, frame)
            if frames and [process] == history.processes.trainers()[:1]:
                self._note_time_without_steps(dump.t, frames)
        history.processes.reconsider_roles()

    def note_step(self, t: float, previous_step_at: float | None) -> None:
        """A stack from between two steps is part of a healthy step only if the second step came on time."""
        if self._between_steps and previous_step_at is not None and t - previous_step_at <= self._on_time_s:
            for pid, main_thread in self._between_steps:
                self._learn_from_healthy_stack(pid, main_thread, previous_step_at)
        self._between_steps.clear()

    def _learn_from_healthy_stack(self, pid: int, main_thread: Thread, previous_step_at: float) -> None:
        history = self._history
        frames, _ = own_frames(main_thread.frames or ())
        history.step_frames.saw_healthy(frames)
        history.output.outlook.saw_stack(frames)
        wait = main_thread.wait
        if wait and (wait.call == "child" or wait.is_on(EndpointKind.PTY_MASTER)):
            history.processes.saw_waiting_for_child(pid, previous_step_at)

    def _note_time_without_steps(self, t: float, frames: tuple[Frame, ...]) -> None:
        history = self._history
        if not history.is_training:
            history.time_split.saw_start_up(t, frames)
        elif t - history.trained_at > max(self._on_time_s, history.progress.long_gap_s) and history.trained_at >= 0:
            history.time_split.saw_pause(t, history.trained_at + (history.step_s or 0.0), frames)


def _learn_role(process: Process, frame: Frame) -> None:
    """Notes it if a frame of the main thread shows that the process is a loader's worker, or a spawned rank."""
    if has_tag(frame, Tag.LOADER_WORKER):
        process.loader_worker = True
        process.worker_id = int(frame.numbers["worker_id"]) if "worker_id" in frame.numbers else None
    elif has_tag(frame, Tag.SPAWNED_RANK) and "i" in frame.numbers:
        process.spawned_rank = int(frame.numbers["i"])
