"""Counts the process's training steps in the shared table, for every framework. The syntax is that of Python 3.6."""

import os
import weakref

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    from trainwatch.probe import trainwatch_layout as layout

    probe = None  # type: Any

_listener = probe.load("trainwatch_listener").listener

_TELLS_OF_FORKS = hasattr(os, "register_at_fork")  # Python 3.6 must ask the kernel for the pid at every step.
# A job may make a new optimizer for every step, so that none ever repeats. This bounds the ids that are kept.
_MAX_OPTIMIZERS_IN_A_ROUND = 2000
# An optimizer that first steps after this many rounds means that the job has turned to other work.
_FIRST_ROUNDS = 20

nobody = type(None)  # type: Any  # Called, this stands for a weak reference whose object has gone.


class _StepCounter(object):
    """Counts training steps as rounds. In a round any number of optimizers may step, each of them once.

    An optimizer is whatever updates a model, and so may be a booster. The callers catch the exceptions.
    """

    def __init__(self):
        # type: () -> None
        self.table = None  # type: Any
        self.has_tried_to_map = False
        self.pid = None  # type: Any  # It is None while it must be asked for.
        self.pid_at = self.count_at = 0  # These are places in the table.
        self.only_optimizer = nobody  # type: Any  # This one has made the latest round alone.
        self.known_optimizers = weakref.WeakValueDictionary()  # type: Any
        self.in_this_round = set()  # type: Any
        self.rounds = 0
        self.latest_optimizer = nobody  # type: Any
        self.loop = nobody  # type: Any
        self.first_step = None  # type: Any

    def count(self, optimizer, part=None):
        # type: (Any, Any) -> None
        """Counts a step that has ended. An optimizer that steps in parts names the part."""
        if self.only_optimizer() is optimizer and part is None and self.table[self.pid_at] == self.pid:
            self.rounds += 1  # This is how nearly every step of most jobs goes.
            self.table[self.count_at] += 1
        elif self.loop() is None:
            self._count_in_round(optimizer, part)

    def _count_in_round(self, optimizer, part):
        # type: (Any, Any) -> None
        key = (id(optimizer), part)
        if key in self.in_this_round or len(self.in_this_round) in (0, _MAX_OPTIMIZERS_IN_A_ROUND):
            self.in_this_round.clear()
            self.rounds += 1
            self._add(1)
        self.in_this_round.add(key)
        if self.latest_optimizer() is not optimizer:  # This is rare, and what follows is slow.
            self._note_other(optimizer)
        is_alone = len(self.in_this_round) == 1 and part is None
        self.only_optimizer = self.latest_optimizer if is_alone and self.table is not None else nobody

    def count_ahead(self, optimizers):
        # type: (Any) -> None
        """Counts a step that is about to begin. `optimizers` are weak references.

        The very first step may compile for minutes, and belongs to the start-up. So it is counted with the second.
        """
        if self.first_step is None:
            self.first_step = optimizers
            return
        references, self.first_step = list(self.first_step) + list(optimizers), ()
        for reference in references:
            optimizer = reference()
            if optimizer is not None:
                self.count(optimizer)

    def hand_over(self, loop):
        # type: (Any) -> None
        """Lets a training loop count its own steps, and ignores its optimizers. None takes the counting back."""
        self.loop = nobody if loop is None else weakref.ref(loop)
        self.only_optimizer = nobody

    def count_for_loop(self, loop, steps):
        # type: (Any, int) -> None
        self.rounds += steps
        self._add(steps)
        if self.latest_optimizer() is not loop:
            self._note_other(loop, steps)

    def _note_other(self, optimizer, own_rounds=0):
        # type: (Any, int) -> None
        self.latest_optimizer = weakref.ref(optimizer)
        if id(optimizer) not in self.known_optimizers:
            self.known_optimizers[id(optimizer)] = optimizer
            if self.rounds - own_rounds > _FIRST_ROUNDS:
                self._add(layout.LATER_OPTIMIZER)  # The watcher will not compare the next steps with earlier ones.

    def _add(self, amount):
        # type: (int) -> None
        if self._take_slot():
            self.table[self.count_at] = (self.table[self.count_at] + amount) % layout.STEP_COUNT_WRAPS_AT

    def _take_slot(self):
        # type: () -> bool
        """Returns False if there is no table."""
        if not self.has_tried_to_map:
            self.has_tried_to_map = True
            self.table = _listener.map_table().cast("q")
        if self.table is None:
            return False
        pid = probe.real.getpid()
        slot = pid % layout.SLOTS * layout.STEP_SLOT_NUMBERS
        self.pid_at, self.count_at = slot + layout.STEP_PID, slot + layout.STEP_COUNT
        if self.table[self.pid_at] != pid:  # This is a fork, and the slot may hold an earlier count.
            self.table[self.count_at] = 0
            self.table[self.pid_at] = pid
        self.pid = pid if _TELLS_OF_FORKS else None
        return True

    def note_fork(self):
        # type: () -> None
        self.pid = None


counter = _StepCounter()
if _TELLS_OF_FORKS:
    os.register_at_fork(after_in_child=counter.note_fork)
