"""Sends the losses that the job logs to W&B, MLflow, Ray or the Transformers Trainer. The syntax is that of Python 3.6.

Each hook sits where the library has already turned the job's tensors into numbers.
"""

import itertools
import json
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_hooks = probe.load("trainwatch_hooks")
_values = probe.load("trainwatch_values")

_MAX_NESTED_CHARS = 2000  # A longer value is a table or a histogram, and not a group of metrics.
_MAX_MLFLOW_NAMES = 256  # This bounds the memory.
_CALLED_BY = 2  # An action is called by the wrapper, which is called by the library.

_next_wandb_step = [0]


def follow_wandb_steps(wandb_run):
    # type: (Any) -> None
    """Notes the step that W&B gives to an entry which has none of its own."""

    def note_step(run):
        # type: (Any) -> None
        attributes = vars(run)
        _next_wandb_step[0] = attributes.get("_local_step", attributes.get("_step", 0))

    _hooks.before(wandb_run.Run, "_partial_history_callback", note_step)


def follow_wandb(interface_shared):
    # type: (Any) -> None
    """Reads the request that W&B sends to its own process."""
    log = _values.Log("W&B")

    def send(_, interface, *args, partial_history=None, **kwargs):
        # type: (Any, Any, *Any, Any, **Any) -> None
        if partial_history is not None:
            log.add(partial_history.step.num or _next_wandb_step[0], dict(_wandb_values(partial_history.item)))

    _hooks.after(interface_shared.InterfaceShared, "_make_request", send)


def _wandb_values(items):
    # type: (Any) -> Any
    for item in items:
        name, text = item.key, item.value_json
        try:
            if not text.startswith("{"):
                if _values.is_wanted(name):
                    yield name, float(text)
            elif len(text) < _MAX_NESTED_CHARS and ("loss" in (name + text).lower() or _values.is_wanted(name)):
                for inner_name, value in json.loads(text).items():
                    if not inner_name.startswith("_"):
                        yield name + "/" + inner_name, value
        except ValueError:  # The value is text or a list.
            if probe.is_jobs_exception():
                raise


def follow_mlflow(metric):
    # type: (Any) -> None
    """Reads each Metric that MLflow's client makes for its store. Others are made when metrics are read back."""
    log = _values.Log("MLflow")
    last_steps = {}  # type: Any

    def send(_, made, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> None
        if not sys._getframe(_CALLED_BY).f_code.co_filename.endswith("/_tracking_service/client.py"):
            return
        name, step = made._key, made._step
        if not _values.is_wanted(name) or (name not in last_steps and len(last_steps) >= _MAX_MLFLOW_NAMES):
            return
        # A job that gives no step logs every value at step 0, so these are numbered here.
        last_steps[name] = -1 if step else last_steps.get(name, -1) + 1
        log.add(step or last_steps[name], {name: made._value})

    _hooks.after(metric.Metric, "__init__", send)


def follow_transformers(trainer_callback):
    # type: (Any) -> None
    """Uses the callback that every Trainer has. In a notebook the Trainer draws a table, and prints no loss."""
    log = _values.Log("Transformers")

    def send(_, callback, args, state, control, logs=None, **kwargs):
        # type: (Any, Any, Any, Any, Any, Any, **Any) -> None
        # The last entry has the mean of the whole run.
        if logs and state.is_local_process_zero and "train_runtime" not in logs:
            log.add(state.global_step, logs)

    _hooks.after(trainer_callback.DefaultFlowCallback, "on_log", send)


def follow_ray_tune(session):
    # type: (Any) -> None
    """Reads what a trial reports. The first version of Ray Train reports in the same way."""
    log = _values.Log("Ray", needs_loss=False)

    def send(_, trial, result):
        # type: (Any, Any, Any) -> None
        if "__duplicate__" not in result:  # With this key, Tune itself reports that the trial has returned.
            log.add(trial.iteration, result)

    _hooks.after(session._TrainSession, "_auto_fill_metrics", send)


def follow_ray_train(training_report):
    # type: (Any) -> None
    """Reads what a worker reports. The controller makes such reports too, from those of the workers."""
    log = _values.Log("Ray", needs_loss=False)
    steps = itertools.count(1)

    def send(_, report, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> None
        if sys._getframe(_CALLED_BY).f_code.co_filename.endswith("/execution/context.py"):
            log.add(next(steps), report.metrics)

    _hooks.after(training_report._TrainingReport, "__init__", send)
