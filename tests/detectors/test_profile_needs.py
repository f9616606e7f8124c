"""Which processes are profiled, and with how many samples, on made-up profiles under the default preset."""

import copy
import math

import pytest
from simulated_ranks import SimulatedRanks, profile, spent
from simulation import MAIN

from trainwatch.model import effects
from trainwatch.model.effects import PROFILE_SAMPLES
from trainwatch.model.gpus import Gpu, GpuProcess
from trainwatch.model.phases import PoolLoad, ThreadLoad

PROFILED_S = 260
WORLD = 4


class Job(SimulatedRanks):
    """Keeps the requests for profiles."""

    def __init__(self, *arguments, **options):
        self.requests = []
        super().__init__(*arguments, **options)

    def _answer(self, request):
        self.requests.append(request)
        return super()._answer(request)

    @property
    def by_phase(self):
        return [request for request in self.requests if isinstance(request, effects.TakePhaseProfile)]


def mostly(phase, share=0.95, task="", **details):
    return profile(spent(phase, share, line=10, task=task), spent("backward", 1 - share, line=20), **details)


def on_gpus(job, percents):
    job.gpus = [
        Gpu(f"GPU-{rank}", "NVIDIA H100", rank, busy_percent=percent, processes=(GpuProcess(MAIN + 1 + rank, 10**9),))
        for rank, percent in enumerate(percents)
    ]
    return job


@pytest.mark.parametrize("share", [0.5, 0.8, 0.95, 1.0])
def test_no_share_is_less_exact_than_a_half_in_a_full_profile(share):
    job = Job(lambda rank, t: mostly("compute", share)).passes(PROFILED_S)
    counts = [request.samples_of_first for request in job.requests]
    assert counts[:3] == [PROFILE_SAMPLES] * 3
    assert all((count < PROFILE_SAMPLES) == (share > 0.5) for count in counts[3:])
    assert math.sqrt(share * (1 - share) / min(counts)) < 1.01 * math.sqrt(0.25 / PROFILE_SAMPLES)
    assert any(isinstance(request, effects.TakeProfile) for request in job.requests[3:])


SUSPICIOUS = {
    "it waits for data": mostly("data_loading"),
    "a debugging switch shows": mostly("forward", marks={"torch.anomaly": 0.05}),
    "another thread works": mostly("compute", background=[spent("data_loading", 0.9)]),
    "native threads compete": mostly("forward", pools=PoolLoad(ThreadLoad("", 8, 1.0, 3.0), 1, 1)),
}


@pytest.mark.parametrize("name", SUSPICIOUS)
def test_what_could_be_a_bottleneck_gets_full_profiles(name):
    job = Job(lambda rank, t: SUSPICIOUS[name]).passes(PROFILED_S)
    assert {request.samples_of_first for request in job.requests} == {PROFILE_SAMPLES}


def test_one_misread_stack_is_no_suspicion():
    job = Job(lambda rank, t: mostly("compute", marks={"python.calls": 0.004})).passes(PROFILED_S)
    assert job.by_phase[-1].samples_of_first < PROFILE_SAMPLES / 4


def test_the_profiles_become_full_again_when_the_job_changes():
    job = Job(lambda rank, t: mostly("compute" if t < 60 else "evaluation")).passes(PROFILED_S)
    assert job.by_phase[4].samples_of_first < PROFILE_SAMPLES == job.by_phase[-1].samples_of_first


@pytest.mark.parametrize(
    ("first_rank", "gpu_percents", "ranks_here", "profiled"),
    [
        pytest.param(mostly("other", task="pacing"), (), WORLD, 1, id="it has time to spare"),
        pytest.param(mostly("other", 0.7, task="pacing"), (), WORLD, WORLD, id="it sleeps, but also waits"),
        pytest.param(mostly("forward"), (), WORLD, WORLD, id="it works"),
        pytest.param(mostly("compute"), (97, 96, 98, 95), WORLD, 1, id="all GPUs are busy"),
        pytest.param(mostly("compute"), (97, 96, 60, 95), WORLD, WORLD, id="one GPU is not"),
        pytest.param(mostly("compute"), (97, 96), 2, 2, id="another node's GPU may not be"),
    ],
)
def test_the_other_ranks_are_profiled_only_if_one_could_be_a_straggler(first_rank, gpu_percents, ranks_here, profiled):
    job = Job(lambda rank, t: copy.copy(first_rank), range(ranks_here), WORLD)
    last = on_gpus(job, gpu_percents).passes(PROFILED_S).by_phase[-1]
    assert len(last.trainers) == profiled
    assert (last.samples_of_first == PROFILE_SAMPLES) == (profiled > 1)
