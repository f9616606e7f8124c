"""Creates the detectors of each kind."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from trainwatch.detectors.profiles import Profiles
from trainwatch.detectors.protocol import Detector, OpenIncidents
from trainwatch.detectors.stall.wait_analyzer import WaitAnalyzer
from trainwatch.history.history import History
from trainwatch.model.kinds import Kind


@dataclass(frozen=True)
class Inputs:
    """All that a detector may read."""

    history: History
    incidents: OpenIncidents
    waits: WaitAnalyzer
    profiles: Profiles


def detectors_of(kind: Kind, inputs: Inputs) -> list[Detector]:
    module = import_module(f"trainwatch.detectors.{kind}")
    if hasattr(module, "__path__"):
        module = import_module(f"{module.__name__}.detector")
    create: Callable[[Inputs], list[Detector]] = module.create
    return create(inputs)
