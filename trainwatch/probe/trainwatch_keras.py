"""Counts the steps of Keras 3's fit(), on any backend, and sends its losses. The syntax is that of Python 3.6."""

import _thread
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_counter = probe.load("trainwatch_steps").counter
_listener = probe.load("trainwatch_listener").listener
_reporter = probe.load("trainwatch_state").reporter
_log = probe.load("trainwatch_values").Log("Keras")


def _backend():
    # type: () -> Any
    return vars(sys.modules["keras.src.backend.config"])["_BACKEND"]


def _guarded(method):
    # type: (Any) -> Any
    def call(*args, **kwargs):
        # type: (*Any, **Any) -> None
        try:
            method(*args, **kwargs)
        except Exception:
            if probe.is_jobs_exception():
                raise

    return call


class _Follower(object):
    """Is the working part of a callback. Keras has turned the logs into Python numbers before it calls one."""

    params = None  # type: Any

    def __init__(self):
        # type: () -> None
        super().__init__()
        self._lock = _thread.allocate_lock()
        self._epoch = self._steps_in_epoch = self._steps_of_last_epoch = self._steps = 0

    @_guarded
    def on_train_begin(self, logs=None):
        # type: (Any) -> None
        model = vars(self).get("_model")
        is_eager = model is not None and vars(model).get("_run_eagerly")
        # On torch, Keras runs eagerly in any case.
        probe.load("trainwatch_switches").note("keras.run_eagerly", is_eager and _backend() != "torch")

    @_guarded
    def on_epoch_begin(self, epoch, logs=None):
        # type: (int, Any) -> None
        self._epoch, self._steps_in_epoch = epoch + 1, 0  # Keras prints the first epoch as 1.

    @_guarded
    def on_train_batch_begin(self, batch, logs=None):
        # type: (int, Any) -> None
        _counter.hand_over(self)
        _listener.listen()

    @_guarded
    def on_train_batch_end(self, batch, logs=None):
        # type: (int, Any) -> None
        """Goes by the batch's number, since with steps_per_execution one call stands for several steps."""
        done = min(batch + 1, (self.params or {}).get("steps") or batch + 1)
        with self._lock:  # Keras may call this on several threads, and out of order.
            new_steps = done - self._steps_in_epoch
            if new_steps > 0 and _counter.loop() is self:
                self._steps_in_epoch = done
                self._steps += new_steps
                _counter.count_for_loop(self, new_steps)
                _log.add(self._steps, dict(logs or {}, epoch=self._epoch))
                self._note_plan()

    def _note_plan(self):
        # type: () -> None
        """Epochs before `initial_epoch` count as done. A generator has no number of steps until it has run out."""
        steps, epochs = self.params.get("steps") or self._steps_of_last_epoch, self.params.get("epochs")
        if steps and epochs:
            done = (self._epoch - 1) * steps + self._steps_in_epoch
            _reporter.note_plan(done, epochs * steps, "step", self._epoch, epochs)

    @_guarded
    def on_epoch_end(self, epoch, logs=None):
        # type: (int, Any) -> None
        _counter.hand_over(None)
        self._steps_of_last_epoch = self._steps_in_epoch
        _log.add(self._steps, {"val_loss": (logs or {}).get("val_loss")})
        _reporter.note_validation(logs or {})
        _reporter.note_logged_rate((logs or {}).get("learning_rate"))  # Keras's schedulers add it to the logs.

    @_guarded
    def on_train_end(self, logs=None):
        # type: (Any) -> None
        _counter.hand_over(None)
        _log.flush()
        _reporter.flush()


def follow_fit(callback_list):
    # type: (Any) -> None
    """Adds a callback as Keras adds its own. By then Keras has decided whether callbacks may run asynchronously."""
    follower = type("TrainwatchCallback", (_Follower, callback_list.Callback), {})

    def add_follower(_, callbacks, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> None
        callbacks.callbacks.append(follower())

    probe.load("trainwatch_hooks").after(callback_list.CallbackList, "_add_default_callbacks", add_follower)
