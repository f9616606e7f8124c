"""Times the steps of two models, and the probe's hooks in them. A sleep stands for the wait for a GPU.

Usage: tensors_job.py FIRST_STEPS LATER_STEPS [anomaly]. It writes one file for each model and length of a step.
"""

import gc
import inspect
import json
import multiprocessing
import sys
import time
from pathlib import Path

import torch
from torch import nn

MODELS = ("MLP", "transformer")
STEPS_MS = (10, 50)
WIDTH, TOKENS, BATCH = 16, 4, 8
LAYERS = 25  # Each has 12 parameter tensors.


class Stopwatch:
    """Adds up the CPU time of the sections that it is told of. One within another is counted once."""

    def __init__(self) -> None:
        self.total_s, self._depth, self._began_at = 0.0, 0, 0.0

    def start(self) -> None:
        self._depth += 1
        if self._depth == 1:
            self._began_at = time.thread_time()

    def stop(self) -> None:
        self._depth -= 1
        if self._depth == 0:
            self.total_s += time.thread_time() - self._began_at

    def timed(self, function):
        return _between(self.start, function, self.stop)

    def untimed(self, function):
        return _between(self.stop, function, self.start)


def _between(before, function, after):
    def call(*arguments):
        before()
        try:
            return function(*arguments)
        finally:
            after()

    return call


def time_loader(stopwatch: Stopwatch, batches) -> None:
    """Times the way to a batch from the lookup of the method on, apart from the sampler's work and the dataset's."""
    next_data = inspect.getattr_static(batches, "_next_data")
    batches._next_data = stopwatch.timed(lambda: next_data.__get__(batches, type(batches))())
    batches._sampler_iter = iter(stopwatch.untimed(batches._sampler_iter.__next__), None)
    batches._dataset_fetcher.fetch = stopwatch.untimed(batches._dataset_fetcher.fetch)


def time_hooks(stopwatch: Stopwatch) -> None:
    """Times every other way into the probe. The hooks that checks put on a graph or on modules use `guarded`."""
    optimizers = sys.modules["torch.optim.optimizer"]
    if not optimizers._global_optimizer_post_hooks:  # The bare job's stopwatch must run as often, to be taken off.
        optimizers.register_optimizer_step_post_hook(slice)  # This takes any three arguments, and runs no Python.
    for hooks in (optimizers._global_optimizer_pre_hooks, optimizers._global_optimizer_post_hooks):
        hooks.update({key: stopwatch.timed(hook) for key, hook in hooks.items()})
    if checks := sys.modules.get("trainwatch_tensors"):
        checks.guarded = stopwatch.timed(checks.guarded)
    # The hook in backward() looks at its caller, and cannot be wrapped. It is timed from backward() to the next call.
    make_grads = torch.autograd._make_grads

    def stop_and_make_grads(*arguments, **options):
        stopwatch.stop()
        return make_grads(*arguments, **options)

    torch.autograd._make_grads = stop_and_make_grads


def spend_credits() -> None:
    """The checks begin with a credit of time, which would last for more steps than are measured."""
    checks = sys.modules.get("trainwatch_tensors")
    for budget in [each for each in gc.get_objects() if type(each) is checks.Budget] if checks else ():
        budget._left_s = min(budget._left_s, 0.0)


def new_model(name: str) -> nn.Module:
    if name == "MLP":
        return nn.Sequential(nn.Linear(WIDTH, 128), nn.ReLU(), nn.Dropout(0.1), nn.Linear(128, WIDTH))
    return nn.Sequential(*(nn.TransformerEncoderLayer(WIDTH, 2, WIDTH, batch_first=True) for _ in range(LAYERS)))


def measure(name: str, step_ms: int, first_steps: int, later_steps: int) -> None:
    torch.manual_seed(0)
    model, samples = new_model(name), (first_steps + later_steps) * BATCH
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    data = torch.utils.data.TensorDataset(torch.randn(samples, TOKENS, WIDTH), torch.randint(WIDTH, (samples,)))
    batches = iter(torch.utils.data.DataLoader(data, BATCH, shuffle=True))
    stopwatch = Stopwatch()
    time_loader(stopwatch, batches)
    time_hooks(stopwatch)
    times: dict[str, list[float]] = {"hooks": [], "step": []}
    for step in range(first_steps + later_steps):
        if step == first_steps:
            spend_credits()
        stopwatch.total_s, began_at, due_at = 0.0, time.thread_time(), time.monotonic() + step_ms / 1000
        inputs, labels = next(batches)
        loss = nn.functional.cross_entropy(model(inputs).mean(1), labels)
        optimizer.zero_grad()
        stopwatch.start()
        loss.backward()
        optimizer.step()
        times["step"].append(time.thread_time() - began_at)
        times["hooks"].append(stopwatch.total_s)
        time.sleep(max(0.0, due_at - time.monotonic()))
    Path(f"{name}-{step_ms}.json").write_text(json.dumps(times))


def main(first_steps: int, later_steps: int, is_anomaly_mode: bool) -> None:
    torch.optim.SGD([torch.zeros(1)], 0.1).zero_grad()  # This imports much of torch, once for all forks.
    if is_anomaly_mode:
        torch.autograd.set_detect_anomaly(True)
    for name in MODELS:
        for step_ms in STEPS_MS:
            # In a fork, the probe has seen no step yet.
            arguments = (name, step_ms, first_steps, later_steps)
            process = multiprocessing.get_context("fork").Process(target=measure, args=arguments)
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(1)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), "anomaly" in sys.argv)
