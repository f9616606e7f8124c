"""Creates the detectors of each kind."""

from collections.abc import Callable
from importlib import import_module

from trainwatch.detectors.inputs import Inputs
from trainwatch.detectors.protocol import Detector
from trainwatch.model.kinds import Kind


def detectors_of(kind: Kind, inputs: Inputs) -> list[Detector]:
    module = import_module(f"trainwatch.detectors.{kind}")
    if hasattr(module, "__path__"):
        module = import_module(f"{module.__name__}.detector")
    create: Callable[[Inputs], list[Detector]] = module.create
    return create(inputs)
