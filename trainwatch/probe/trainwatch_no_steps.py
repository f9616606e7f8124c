"""Finds backward passes with no step, because a scaler skips it or the loop has none. The syntax is Python 3.6's.

It stays quiet for a scaler that finds its scale, for accumulation, for weights that move by other means, and for
gradients that are taken of a model in evaluation mode, as for an attack or a saliency map.
"""

import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_tensors = probe.load("trainwatch_tensors")
_exams = _tensors.load("trainwatch_exams")
_facts = _tensors.load("trainwatch_facts")
_parts = _tensors.load("trainwatch_parts")
_places = _tensors.load("trainwatch_places")
_samples = _tensors.load("trainwatch_samples")
_pace = _tensors.pace

_BACKWARDS_TO_SUSPECT = 8  # Until this many have had no step, the scaler is left alone.
_SKIPS = 50  # Each halves the scale, so any usual one is far below 1 by then.
_SKIPS_TO_READ_LOSS, _SKIPS_TO_READ_SCALE = 40, (5, 45)
_LEAST_FALL = 2**18  # Where two optimizers share a scaler, those skips have halved it twenty times.
# Clipping for each sample also clears the gradients many times before a step, but does not take long over it.
_BACKWARDS_CLEARED, _LEAST_S = 80, 5.0
_BACKWARDS_ADDED_UP = 4200  # Nobody accumulates more than 4096 batches.
_WEIGHTS_SAMPLED = 8


class _Loop(object):
    def __init__(self):
        # type: () -> None
        self._step = self._backwards = self._skips = 0  # The last two count from that step.
        self._is_scaler_hooked = self._has_told_of_no_step = False
        self._loss = None  # type: Any
        self._scales = []  # type: Any
        self._first_passes = self._follow_first_passes()  # type: Any

    def at_first_step(self, _):
        # type: (Any) -> None
        _tensors.after_step.remove(self.at_first_step)
        self._first_passes = None
        if self._has_told_of_no_step:
            _facts.send("not_optimized", is_over=True)

    def at_backward(self, loss):
        # type: (Any) -> None
        if self._step != _pace.step:
            self._step, self._skips = _pace.step, 0
        self._backwards = _pace.passes - _pace.passes_at_step
        if self._backwards < _BACKWARDS_TO_SUSPECT:
            return
        if not self._is_scaler_hooked:
            self._hook_scaler()
        if self._skips == _SKIPS_TO_READ_LOSS:
            self._loss = _samples.Sample(loss)
        if self._first_passes is not None and not self._skips and not _exams.moment.is_busy:
            _exams.moment.is_busy, _exams.moment.loss = True, loss
            try:
                next(self._first_passes, None)
            finally:
                _exams.moment.is_busy, _exams.moment.loss = False, None

    def _hook_scaler(self):
        # type: () -> None
        self._is_scaler_hooked = True
        scalers = sys.modules.get("torch.amp.grad_scaler") or sys.modules.get("torch.cuda.amp.grad_scaler")
        is_compiled = any(frame.f_code.co_filename.endswith("/_dynamo/eval_frame.py") for frame in _places.frames())
        if scalers and not is_compiled:
            probe.load("trainwatch_hooks").before(scalers.GradScaler, "step", self._before_scaled_step)

    def _before_scaled_step(self, scaler):
        # type: (Any) -> None
        if not _parts.is_compiling() and self._step == _pace.step and vars(scaler).get("_enabled") is True:
            if self._skips in _SKIPS_TO_READ_SCALE:
                _tensors.guarded(self._read_scale, scaler)
            elif self._skips in (_SKIPS, _SKIPS + _exams.STEPS_TO_BE_SURE):
                _tensors.guarded(self._tell_of_skips, type(scaler).__name__)
            self._skips += 1

    def _read_scale(self, scaler):
        # type: (Any) -> None
        self._scales = self._scales[-1:] + [_samples.Sample(vars(scaler).get("_scale"))]

    def _tell_of_skips(self, subject):
        # type: (str) -> None
        """The steps of a compiled optimizer are not seen either, but then the scale does not fall."""
        scales = [sample.values[0] for sample in self._scales if sample.values]
        has_fallen = len(scales) == len(_SKIPS_TO_READ_SCALE) and scales[1] < scales[0] / _LEAST_FALL
        if has_fallen and self._loss and self._loss.is_finite:  # A loss that is NaN is an incident of its own.
            step = _pace.step + 1
            _facts.send(
                "no_update",
                variant="skipped",
                subject=subject,
                first_step=step,
                last_step=step,
                place=_places.users_line(),
                figures={"skips": self._skips},
            )

    def _follow_first_passes(self):
        # type: () -> Any
        """Runs at each backward pass until the first step of the process."""
        while not _exams.trainees():
            yield
        reached = set(_samples.leaves_of(_exams.moment.loss) or ())
        trainee = next((each for each in _exams.trainees() if reached & set(map(id, each.trainable()))), None)
        if trainee is None:
            return
        ids, began_at = reached & set(map(id, trainee.trainable())), probe.real.monotonic()
        weights = _samples.Weights(_samples.spread(_among(trainee, ids), _WEIGHTS_SAMPLED))
        cleared = []  # type: Any
        for _ in range(_BACKWARDS_CLEARED):
            cleared += [_samples.Sample(each.grad) for each in _among(trainee, ids)[-1:]]
            yield
        is_cleared = 2 * sum(not any(sample.values or ()) for sample in cleared) >= _BACKWARDS_CLEARED
        while probe.real.monotonic() - began_at < _LEAST_S or not (is_cleared or self._backwards > _BACKWARDS_ADDED_UP):
            yield
        loss = _samples.Sample(_exams.moment.loss)
        is_still = yield from weights.are_all_unmoved_in(weights.again(trainee.held()))
        if is_still and loss.is_finite and ids - _parts.fixed_on_purpose():
            self._has_told_of_no_step = True
            _facts.send(
                "not_optimized",
                variant="never_stepped",
                subject=trainee.name,
                place=trainee.made_at,
                names=_parts.names_of(ids),
                figures={"backwards": self._backwards, "tensors": len(ids)},
                may_be_meant=True,
            )


def _among(trainee, ids):
    # type: (Any, Any) -> Any
    return [each for each in trainee.held() if id(each) in ids]


loop = _Loop()


class FusedSkips(_exams.Check):  # type: ignore[name-defined,misc]
    """A fused optimizer is called in any case. The scaler lends it a flag, by which it skips the step on the device."""

    cause, share = "no_update", 0.005

    def run(self):
        # type: () -> Any
        first_step, flags = _pace.step, []  # type: Any, Any
        for _ in range(_SKIPS):
            flags.append(_samples.Sample(self.trainee.attribute("found_inf")))
            if any(flag.values is not None and not any(flag.values) for flag in flags):
                return None
            yield 1
        has_come = yield from _samples.arrival_of(flags)
        if not (has_come and all(flag.values[0] for flag in flags)) or (yield from _exams.next_loss()) is None:
            return None
        return _exams.Fact(first_step, variant="skipped", figures={"skips": _SKIPS})
