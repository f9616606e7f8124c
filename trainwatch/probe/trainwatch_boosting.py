"""Counts the boosting rounds of XGBoost and LightGBM, and sends their loss. The syntax is that of Python 3.6.

They compute a loss only for the data sets that the job has them evaluate. That of the first set is taken.
"""

import re
import weakref

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_listener = probe.load("trainwatch_listener").listener
_counter = probe.load("trainwatch_steps").counter
_hooks = probe.load("trainwatch_hooks")
_values = probe.load("trainwatch_values")

# These are the built-in metrics that are losses. Others, such as AUC, are scores.
_IS_A_LOSS = re.compile(
    r"loss|nloglik|deviance|cross_entropy|^(?:rmse|rmsle|mae|mape|mphe|l1|l2|huber|fair|quantile|poisson|gamma|tweedie)$"
)
_rounds = weakref.WeakKeyDictionary()  # type: Any


def _count_round(booster):
    # type: (Any) -> None
    _rounds[booster] = _rounds.get(booster, 0) + 1
    _counter.count_ahead([weakref.ref(booster)])
    _listener.listen()


def _first_loss(named_values):
    # type: (Any) -> Any
    return next((value for metric, value in named_values if _IS_A_LOSS.search(metric)), None)


def count_xgboost_rounds(core):
    # type: (Any) -> None
    _hooks.before(core.Booster, "update", _count_round)


def send_xgboost_losses(callback):
    # type: (Any) -> None
    log = _values.Log("XGBoost")

    def send(_, container, score, epoch):
        # type: (Any, Any, Any, int) -> None
        log.add(epoch, {"loss": _first_loss((row[0].partition("-")[2], row[1]) for row in score)})

    _hooks.after(callback.CallbackContainer, "_update_history", send)


def follow_lightgbm(basic):
    # type: (Any) -> None
    log = _values.Log("LightGBM")
    awaits_loss = weakref.WeakKeyDictionary()  # type: Any

    def count(booster):
        # type: (Any) -> None
        _count_round(booster)
        awaits_loss[booster] = _rounds[booster]

    def send(results, booster, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> None
        loss = _first_loss((row[1], row[2]) for row in results)
        if loss is not None and booster in awaits_loss:
            log.add(awaits_loss.pop(booster), {"loss": loss})

    _hooks.before(basic.Booster, "update", count)
    _hooks.after(basic.Booster, "eval_train", send)
    _hooks.after(basic.Booster, "eval_valid", send)
