"""Reads the loss of every backward pass, and works out where it began when one is not finite.

It tells sensors/nans.py, and the watcher decides whether that is a fault. The syntax is that of Python 3.6.
"""

import atexit
import functools
import sys
import time
import weakref

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_tensors = probe.load("trainwatch_tensors")
_graph = _tensors.load("trainwatch_nan_graph")
_batches = _tensors.load("trainwatch_nan_batches").batches
_gradients = _tensors.load("trainwatch_nan_gradients").watch
_weights = _tensors.load("trainwatch_nan_weights")
_reader = _tensors.load("trainwatch_late_reads").reader
_Tensor, _pace, _unix_time = _tensors.torch.Tensor, _tensors.pace, time.time
_NEVER = _tensors.NEVER  # type: float

_GOOD_TO_RECOVER = 4
_FIRST_PASSES = 8
_BATCHES_LEFT_OUT = 12
_SEND_EVERY_S = 1.0


def _is_power_of_two(count):
    # type: (int) -> bool
    return not count & (count - 1)


class _Finder(object):
    def __init__(self):
        # type: () -> None
        self._origin = None  # type: Any  # These are the fields of NanOrigin, from the first bad value to the recovery.
        self._path = None  # type: Any  # This leads to the operator, until its line has been asked for.
        self._stepper = None  # type: Any  # This refers to the optimizer whose line is wanted.
        self._bad = self._good = 0
        self._sent_at = None  # type: Any
        self._first_loss = self._first_pass = None  # type: Any
        self._is_late = self._is_scaled = self._wants_graph = False
        # On a GPU, the weights that were sampled, or all of them, were seen to be finite after these steps.
        self._sampled_until = self._whole_until = -1
        # A healthy job may have many a bad loss that it skips, and must not pay for a search at each.
        self._budget = _tensors.Budget(share=0.05, credit_s=1.0)

    def on_backward(self, loss):
        # type: (Any) -> float
        value = loss if type(loss) is _Tensor and (loss.is_cpu or loss.is_cuda) else _tensors.local(loss)
        if value is None:
            return 0
        if self._first_pass is None:
            self._first_pass = _pace.passes
            self._is_scaled = _graph.operator_of(loss.grad_fn) == "mul"  # A scaler's factor changes as it goes.
            probe.send("nans", {"bad_in_a_row": 0})  # This tells the watcher that the loss is being read.
        if _batches.has_new_source:
            _batches.note_backward()
        step, self._is_late = _pace.step + 1, _reader.is_late(value)
        if self._is_late:
            _tensors.after_step.wake()
        if self._is_late and not self._wants_graph:
            _gradients.begin(loss, True)  # This asks for the sums of the last pass, which must come first.
            _reader.read(value.detach().reshape(()), functools.partial(self._on_loss, step, _unix_time(), None))
            return 0
        self._on_loss(step, _unix_time(), loss, value.item())
        next_pass = _gradients.begin(loss, self._is_late)  # type: float
        # Until then, trainwatch_routine.py does all that a finite loss needs.
        return 0 if self._is_late or self._bad or self._origin else next_pass

    def _on_loss(self, step, at, loss, number):
        # type: (int, float, Any, float) -> None
        if number - number == 0:
            if self._first_loss is None:
                self._first_loss = number
            _pace.last_loss, _pace.last_loss_at = number, at
            if self._bad or self._origin:
                self._on_good_after_bad(step)
        else:
            self._on_bad(step, at, None if loss is None else loss.grad_fn, repr(number))
        if _batches.held:
            _batches.release(step)

    def _on_good_after_bad(self, step):
        # type: (int) -> None
        """With bad weights, a finite loss may be that of another model, or of a batch that does not use them."""
        self._good += 1
        self._wants_graph = False
        is_over = False
        if self._has_bad_weights():
            if self._good < _GOOD_TO_RECOVER:
                return
            # The job may have gone back to a checkpoint, or on to its next trial. That is asked ever more rarely.
            is_over = _is_power_of_two(self._good) and not _weights.spoiled()[0]
        if is_over or (self._origin and not self._has_bad_weights() and step > self._origin["step"]):
            self._origin = self._path = self._stepper = None
        self._bad = 0
        if is_over or self._sent_at is not None:
            self._sent_at = None
            probe.send("nans", {"bad_in_a_row": 0})

    def _has_bad_weights(self):
        # type: () -> bool
        return bool(self._origin and self._origin.get("bad_weights"))

    def _on_bad(self, step, at, root, value):
        # type: (int, float, Any, str) -> None
        self._bad, self._good = self._bad + 1, 0
        if self._bad == 1:
            earlier, self._origin = self._origin, None
            if self._budget.is_open():
                with self._budget:
                    self._examine(step, at, root, value, earlier)
        elif self._wants_graph and root is not None:
            self._wants_graph = False
            if not _weights.spoiled()[0]:
                self._report(dict(self._origin, **self._examine_forward(self._origin["step"], root, value)))
        elif self._bad == 3:
            self._look_at_weights()
        if self._bad > 1:
            self._ask_for_line()
        self._send_count(step)

    def _send_count(self, step):
        # type: (int) -> None
        """The counts that double are sent too, since the job may end within the second."""
        now, count = probe.real.monotonic(), self._bad
        if self._sent_at is None:
            is_due = count > 1 or self._origin is not None
        else:
            is_due = count == 3 or _is_power_of_two(count) or now - self._sent_at >= _SEND_EVERY_S
        if is_due:
            self._sent_at = now
            probe.send("nans", {"bad_in_a_row": count, "step": step})

    def _examine(self, step, at, root, value, earlier):
        # type: (int, float, Any, str, Any) -> None
        bad, count = _weights.spoiled() if _pace.step or root is None else _weights.spoiled_in_graph(root)
        # With accumulation, finite losses may lie between the bad one and the step that it spoils.
        if bad and earlier and (earlier.get("bad_weights") or earlier["step"] == step - 1):
            self._report(dict(earlier, **_weights.describe(bad, count)))
        elif root is None:
            self._report(self._at(step, at, value, self._examine_late(step, bad, count)))
        elif not bad:
            self._report(self._at(step, at, value, self._examine_forward(step, root, value)))
        elif _pace.passes == self._first_pass:
            self._report(self._at(step, at, value, dict(_weights.describe(bad, count), reason="initial")))
        elif step == 1:  # No step was seen, as under an optimizer that the job has written itself.
            self._report(self._at(0, at, value, dict(_weights.describe(bad, count), is_exact=False)))
        else:
            self._blame_update(step - 1, _weights.origin_by_state(bad), bad, count)

    def _at(self, step, at, value, fields):
        # type: (int, float, str, Any) -> Any
        known = {"unix_time": at, "value": value, "is_read_late": self._is_late}
        if not self._is_scaled:
            known.update(first_loss=self._first_loss, last_loss=_pace.last_loss)
        # After more passes than one step is likely to accumulate, the job's steps cannot be of a kind that is counted.
        known["step"] = step if _pace.step or _pace.passes <= _FIRST_PASSES else 0
        return dict(known, **fields)

    def _examine_forward(self, step, root, value):
        # type: (int, Any, str) -> Any
        from_batch, are_batches_finite = _batches.examine(step)
        path, fields = _tensors.load("trainwatch_nan_forward").examine(root, value)
        # A batch may hold a harmless NaN, while an operator is seen to make the bad one from finite inputs.
        if from_batch and not (fields["is_exact"] and fields["reason"] in ("no_labels", "empty")):
            return from_batch
        self._path = path
        is_fed = fields.get("reason") == "fed" and not are_batches_finite
        return dict(fields, origin="data" if is_fed else "forward")

    def _examine_late(self, step, bad, count):
        # type: (int, Any, int) -> Any
        """The graph has gone by now. But if the weights are still finite, the next bad loss can be read in time."""
        fields, are_batches_finite = _batches.examine(step)
        if not fields:
            were_weights_finite = not bad or self._whole_until == step - 1
            fields = {"origin": "forward" if were_weights_finite and are_batches_finite else None, "is_exact": False}
            if were_weights_finite or self._sampled_until == step - 1:
                fields["reason"] = "finite_weights" if were_weights_finite else "finite_sample"
            self._wants_graph = not bad
        return dict(fields, **_weights.describe(bad, count)) if bad else fields

    def _blame_update(self, step, origin, bad, count):
        # type: (int, Any, Any, int) -> None
        """Reports weights that went bad in a step whose loss was finite."""
        finding, self._good = _gradients.finding, 0
        fields = _weights.describe(bad, count)
        if origin != "optimizer" and finding and finding.step == step:
            self._path = finding.path
            operator = _graph.operator_of_type(finding.path[-1][1])
            fields.update(origin="backward", operator=operator, value=finding.value)
        else:
            fields.update(origin=origin, is_exact=origin == "optimizer")
        if origin == "optimizer":
            self._stepper = weakref.ref(bad[0][1])
        else:
            fields.update(_batches.examine(step)[0])
        if fields["origin"] == "data":
            self._path, fields["operator"] = None, ""
        self._report(self._at(step, _pace.last_loss_at, "nan", fields))
        self._ask_for_line()

    def on_step(self, optimizer):
        # type: (Any) -> float
        if self._is_late:
            _gradients.read_late()
            if not self._has_bad_weights():
                _weights.late_sample.take(optimizer, self._on_sample)
        if self._origin or (_gradients.finding and _gradients.finding.step >= _pace.step):
            self._follow_up(optimizer)
            return 0
        return 0 if self._is_late else _NEVER

    def _follow_up(self, optimizer):
        # type: (Any) -> None
        if self._stepper and self._stepper() is optimizer and self._origin:
            self._stepper = None
            self._add_place(self._origin, probe.load("trainwatch_places").users_line())
        if self._is_late or self._has_bad_weights():
            return
        finding = _gradients.finding
        if self._origin and self._origin["step"] == _pace.step:
            self._look_at_weights()
        elif finding and finding.step == _pace.step and self._budget.is_open():
            # The loop may leave out every later backward pass, once its loss is bad.
            with self._budget:
                bad, count = _weights.spoiled()
            if bad:
                self._blame_update(_pace.step, "backward", bad, count)

    def _on_sample(self, step, origin, are_finite, is_whole):
        # type: (int, Any, bool, bool) -> None
        is_first_of_step = self._sampled_until != step  # Several optimizers may take part in a step.
        is_whole = is_whole and (is_first_of_step or self._whole_until == step)
        self._sampled_until = step if are_finite else -1
        self._whole_until = step if are_finite and is_whole else -1
        if origin and self._origin and self._origin["step"] >= step - 1:
            self._look_at_weights()
        elif origin and not self._has_bad_weights():
            bad, count = _weights.spoiled()
            if bad:
                self._blame_update(step, origin, bad, count)

    def on_batch_left_out(self, count):
        # type: (int) -> None
        """A loop that leaves out each batch with a bad loss never calls backward() again once its weights are bad."""
        if self._is_late and count > 1:
            _reader.deliver(None)
        elif count == _BATCHES_LEFT_OUT and self._budget.is_open():
            with self._budget:
                self._check_last_update()

    def on_exit(self):
        # type: () -> None
        """Bad weights may raise an exception before any loss shows them."""
        if isinstance(getattr(sys, "last_value", None), Exception):
            self._check_last_update()

    def _check_last_update(self):
        # type: () -> None
        """A GPU may be stuck by now, so only the values that have already come from it are used."""
        if self._is_late:
            _reader.deliver(None)
        elif self._first_pass and _pace.step and not self._has_bad_weights():
            bad, count = _weights.spoiled()
            if bad:
                self._blame_update(_pace.step, _weights.origin_by_state(bad), bad, count)

    def _look_at_weights(self):
        # type: () -> None
        """Adds to the origin that the weights have been spoiled, if they have."""
        bad, count = ((), 0) if self._has_bad_weights() else _weights.spoiled()
        if bad:
            unknown = self._at(_pace.step, _unix_time(), "nan", {"is_exact": False})
            self._report(dict(self._origin or unknown, **_weights.describe(bad, count)))
            self._ask_for_line()

    def _ask_for_line(self):
        # type: () -> None
        path, self._path = self._path, None
        if path and self._origin:
            _tensors.load("trainwatch_nan_lines").recorder.ask(path, functools.partial(self._add_place, self._origin))

    def _add_place(self, origin, place):
        # type: (Any, Any) -> None
        if place and self._origin and self._origin["step"] == origin["step"]:
            self._report(dict(self._origin, place=place))

    def _report(self, origin):
        # type: (Any) -> None
        self._origin = origin
        _tensors.after_step.wake()
        _tensors.before_backward.wake()
        probe.send("nans", origin)


_finder = _Finder()
_tensors.before_backward.add(_finder.on_backward)
_tensors.after_step.add(_finder.on_step)
_batches.left_out.add(_finder.on_batch_left_out)
atexit.register(_tensors.guarded, _finder.on_exit)
