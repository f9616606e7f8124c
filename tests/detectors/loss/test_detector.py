"""Tests when a loss is reported, with simulated output and the default preset."""

import pytest
from simulation import Simulation


def causes_for(name, values, seconds_apart=10):
    simulation = Simulation()
    for step, value in enumerate(values, 1):
        simulation.t += seconds_apart
        simulation.prints(f"step {step} {name} {value:.6g}")
    return [incident.cause for _, incident in simulation.opened]


@pytest.mark.parametrize(
    ("tail", "causes"),
    [
        ([float("nan")] * 12, ["non_finite"]),
        ([float("nan")] * 2 + [0.5] * 30, []),
        ([900.0] * 25, ["diverging"]),
        ([900.0] * 10 + [0.5] * 30, []),
        ([900.0] * 25 + [float("nan")] * 12, ["diverging", "non_finite"]),
    ],
    ids=["stays NaN", "overflows twice", "stays high", "spikes", "diverges to NaN"],
)
def test_a_loss_is_reported_once_it_stays_bad(tail, causes):
    assert causes_for("loss", [2.0, 1.5, 1.0, 0.8, 0.7, 0.6, *tail]) == causes


@pytest.mark.parametrize(
    ("values", "causes"),
    [
        ([1.3**step for step in range(80)], ["diverging"]),
        ([min(1.3**step, 5000) for step in range(80)], []),
        ([1e-6] * 10 + [10.0**step for step in range(-5, 3)] + [100] * 60, []),
        ([1.0] * 10 + [3e6] * 70, []),
    ],
    ids=["runs away", "rises as rewards are found", "starts near zero", "jumps to a large reward's level"],
)
def test_a_critics_loss_diverges_only_if_it_runs_away(values, causes):
    assert causes_for("critic_loss", values) == causes
