"""Reads from a framework's loop how many steps it will make, which its bar may not show. The syntax is Python 3.6's."""

import sys
import weakref

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_hooks = probe.load("trainwatch_hooks")
_reporter = probe.load("trainwatch_state").reporter

_LOOKED_UP_BY = 3  # A helper is called by the action, that by the hook, and that by the library.
_NO_LIMIT = -1  # Lightning has this for max_steps and max_epochs.


def follow_transformers(trainer_callback):
    # type: (Any) -> None
    def note(_, callback, args, state, *others, **kwargs):
        # type: (Any, Any, Any, Any, *Any, **Any) -> None
        # With max_steps and a data set of unknown length, the Trainer's number of epochs is sys.maxsize.
        epochs = state.num_train_epochs if state.num_train_epochs < sys.maxsize else None
        epoch = min(epochs, int(state.epoch) + 1) if epochs else None
        _reporter.note_plan(state.global_step, state.max_steps, "step", epoch, epochs)

    _hooks.after(trainer_callback.DefaultFlowCallback, "on_step_end", note)


def follow_lightning(training_epoch_loop):
    # type: (Any) -> None
    _hooks.before(training_epoch_loop._TrainingEpochLoop, "on_advance_end", _note_lightning)


def _note_lightning(loop):
    # type: (Any) -> None
    """Reads the loop's own counters, since the Trainer's properties may load data or call the job's module."""
    trainer = loop.trainer
    fit = trainer.fit_loop
    epochs = None if fit.max_epochs == _NO_LIMIT else fit.max_epochs
    batches = fit.max_batches * (epochs or float("inf"))
    done, unit = loop.automatic_optimization.optim_progress.optimizer_steps, "step"
    total = -(-fit.max_batches // trainer.accumulate_grad_batches) * epochs if batches < float("inf") else batches
    manual_steps = loop.manual_optimization.optim_step_progress.total.completed
    if manual_steps and loop.max_steps == _NO_LIMIT:  # The module may make any number of steps for a batch.
        done, total, unit = loop.batch_progress.total.ready, batches, "batch"
    elif loop.max_steps != _NO_LIMIT:
        epochs = epochs if total <= loop.max_steps and not manual_steps else None
        done, total = done + manual_steps, loop.max_steps if manual_steps else min(total, loop.max_steps)
    _reporter.note_plan(done, total, unit, fit.epoch_progress.current.processed + 1, epochs)


def follow_lightning_csv(csv_logs):
    # type: (Any) -> None
    """Reads the default logger, which opens its file too briefly to be found."""

    def note(_, writer, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> None
        _reporter.note_validation(writer.metrics[-1])

    _hooks.after(csv_logs._ExperimentWriter, "log_metrics", note)


def follow_stable_baselines(base_class):
    # type: (Any) -> None
    def note(_, algorithm, num_timesteps, total_timesteps):
        # type: (Any, Any, int, int) -> None
        _reporter.note_plan(num_timesteps, total_timesteps, "timestep")

    _hooks.after(base_class.BaseAlgorithm, "_update_current_progress_remaining", note)


def follow_xgboost(callback):
    # type: (Any) -> None
    _follow_rounds(callback.CallbackContainer, "before_iteration", "/xgboost/training.py")

    def note(_, container, score, epoch):
        # type: (Any, Any, Any, int) -> None
        _reporter.note_validation({row[0]: row[1] for row in score})

    _hooks.after(callback.CallbackContainer, "_update_history", note)


def follow_lightgbm(basic):
    # type: (Any) -> None
    _follow_rounds(basic.Booster, "update", "/lightgbm/engine.py")

    def note(results, booster, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> None
        _reporter.note_validation({row[0] + "-" + row[1]: row[2] for row in results})

    _hooks.after(basic.Booster, "eval_valid", note)


def _follow_rounds(cls, name, file):
    # type: (Any, str, str) -> None
    """Counts the lookups of a method that train() calls once in each round."""
    plans = weakref.WeakKeyDictionary()  # type: Any

    def count(owner):
        # type: (Any) -> None
        if owner not in plans:
            plans[owner] = [0, _rounds_asked_of(file)]
        plan = plans[owner]
        plan[0] += 1
        if plan[1]:
            _reporter.note_plan(*plan)

    _hooks.before(cls, name, count)


def _rounds_asked_of(file):
    # type: (str) -> Any
    """Both libraries keep the number of rounds only in an argument of train()."""
    frame = sys._getframe(_LOOKED_UP_BY)
    is_train = frame.f_code.co_name == "train" and frame.f_code.co_filename.endswith(file)
    return frame.f_locals.get("num_boost_round") if is_train else None
