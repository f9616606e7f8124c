"""Merging of made-up digests, which covers NCCL's waits, larger jobs, and watchers that come and go."""

import itertools

import pytest
from msgspec.structs import replace
from simulation import MAIN, Simulation, Source, running, waiting

from trainwatch.cluster.lost_node import find_lost_node
from trainwatch.cluster.merge import merge
from trainwatch.cluster.merger import Merger
from trainwatch.cluster.waiting import who_is_where
from trainwatch.config.settings import PRESETS
from trainwatch.history.processes import Processes
from trainwatch.model import records
from trainwatch.model.peers import Calls, Digest, RankState, Silence
from trainwatch.model.stacks import Frame
from trainwatch.store.peers import PeerFiles


def rank_state(operation, line, part="step", state="waits", **details):
    return RankState(state, operation, Frame("/job/a.py", "main", line), (f"a.py:{line} in main",), part, **details)


def nodes(*rank_states, orders=()):
    """Returns the digests of nodes with one rank each. In `orders`, "0" is an all_reduce and "1" is a barrier."""
    digests = {
        f"n{rank}": Digest(f"n{rank}", len(rank_states), {rank: 9}, 70, [(state, [rank])])
        for rank, state in enumerate(rank_states)
    }
    for rank, order in enumerate(orders):
        digests[f"n{rank}"].calls = [(Calls("0", 1, ("all_reduce", "barrier"), order), [rank])]
    return digests


STEP, ITEM = rank_state("all_reduce", 1), rank_state("", 2, state="may_wait")
AFTER, SOMETIMES = rank_state("barrier", 9, "outside"), rank_state("barrier", 5, "branch")


@pytest.mark.parametrize(
    ("digests", "culprit"),
    [
        (nodes(STEP, AFTER), 1),
        (nodes(ITEM, ITEM, AFTER, ITEM), 2),
        (nodes(AFTER, AFTER, STEP), 2),
        (nodes(replace(SOMETIMES, guard="if rank == 0"), AFTER), 0),
        (nodes(STEP, SOMETIMES), None),
        (nodes(STEP, SOMETIMES, orders=["0001" * 9 + "0000", "0001" * 10]), 0),
        (nodes(STEP, STEP, SOMETIMES, orders=["0001" * 9 + "0000"] * 2 + ["0001" * 10]), 0),
    ],
    ids=["left", "NCCL", "more batches", "guard", "undecided", "precedent", "precedent over majority"],
)
def test_the_rank_that_called_the_wrong_collective_is_blamed(digests, culprit):
    culprits = merge(digests).mismatch.culprits
    assert (culprits.rank_set.first if culprits else None) == culprit


@pytest.mark.parametrize(
    ("first", "second", "ahead"),
    [
        ({"turn": ("step", 5, 1)}, {"turn": ("step", 4, 9)}, 0),
        ({"turn": ("step", 5, 1), "steps": 9}, {"turn": ("step", 5, 2), "steps": 8}, 1),
        ({"turn": ("i", 9, 1), "steps": 8}, {"turn": ("step", 5, 2), "steps": 9}, 1),
    ],
    ids=["later iteration", "later line", "more optimizer steps"],
)
def test_the_rank_that_went_ahead_is_blamed_but_not_for_sure(first, second, ahead):
    mismatch = merge(nodes(rank_state("all_reduce", 1, **first), rank_state("barrier", 2, **second))).mismatch
    assert (mismatch.culprits.rank_set.first, mismatch.is_sure) == (ahead, False)


def test_the_evidence_names_the_call_on_which_the_flight_recorders_differ():
    why = merge(nodes(STEP, SOMETIMES, orders=["0001" * 9 + "0000", "0001" * 10])).mismatch.why
    assert why.endswith("collective number 40 was all_reduce on rank 0, but barrier on rank 1.")


def test_only_a_stuck_rank_has_a_stall_cause():
    states = [RankState("stuck", "deadlock"), RankState("stuck", "of a later release"), RankState("waits", "unknown")]
    assert [state.stall_cause for state in states] == ["deadlock", None, None]


@pytest.mark.parametrize(
    "digests",
    [
        nodes(STEP, STEP),
        nodes(ITEM, rank_state("", 3, state="may_wait")),
        nodes(rank_state("", 7, "outside", "may_wait", guard="if rank == 0"), AFTER),
        nodes(rank_state("send", 1), rank_state("recv", 2), rank_state("recv", 2)),
        nodes(STEP, rank_state("all_reduce", 7, "outside"), orders=["00", "00"]),
        nodes(STEP, RankState("works")),
        dict(list(nodes(STEP, AFTER, STEP).items())[:2]),
    ],
    ids=["same call", "all on GPUs", "long GPU work", "pipeline", "recorders agree", "one works", "one unseen"],
)
def test_no_mismatch(digests):
    assert merge(digests).mismatch is None


def test_equal_stacks_are_grouped():
    overview = merge(nodes(*[STEP] * 3, AFTER, *[STEP] * 4))
    assert who_is_where(overview).startswith(
        "Ranks 0-2, 4-7 wait in all_reduce at a.py:1 in main (on n0, n1, n2, n4 and"
    )


SETTINGS = replace(PRESETS["default"], sample_interval_s=4.0)
LONGER_THAN_ANY_LIMIT_S = int(2 * SETTINGS.stall.at_start_s)
TRAIN = Source("train.py", "def main():\n  for step in range(9):\n    loss.backward()\n    print(loss.item())")


def first_of_two_nodes(scene, other, silent_from=None, seconds=120):
    """Simulates 100 s of training and then `scene`, and returns the incidents. `other(t)` is node n1's digest."""
    simulation = Simulation(settings=SETTINGS)
    for t in range(0, 100 + seconds, 4):
        if t < 100:
            simulation.prints(f"step {t} loss 0.{t}")
        simulation.passes(4, (lambda: [running(MAIN)]) if t < 100 else scene)
        simulation.feed(records.Ranks({MAIN: (0, 2)}))
        digests = {"here": simulation.engine.digest(), "n1": other(t)}
        silent = {"n1": t - silent_from} if silent_from and t > silent_from + 20 else {}
        simulation.feed(records.Peers(merge(digests, silent), "here", 5.0))
    return list({event.number: event.incident for _, event in simulation.published}.values())


def spins():
    return [running(MAIN, TRAIN.at("item", "main"))]


def test_a_rank_that_spins_in_item_is_no_culprit_however_long_another_node_works():
    assert first_of_two_nodes(spins, lambda t: Digest("n1", 2, {1: 9}, 1.0), seconds=LONGER_THAN_ANY_LIMIT_S) == []


def test_a_rank_that_polls_for_what_another_node_makes_is_no_culprit():
    source = Source("train.py", "def main():\n  while not exists(done):\n    time.sleep(1)")

    naps = itertools.count()

    def polls():
        return [replace(waiting(MAIN, "sleep", source.at("sleep", "main")), wakeups=next(naps))]

    assert first_of_two_nodes(polls, lambda t: Digest("n1", 2, {1: 9}, 1.0), seconds=LONGER_THAN_ANY_LIMIT_S) == []
    (incident,) = first_of_two_nodes(
        polls, lambda t: Digest("n1", 2, {1: 9}, max(0, t - 100), [(STEP, [1])]), seconds=500
    )
    assert incident.cause == "polling"


@pytest.mark.parametrize(("silent_from", "expected"), [(96, [("worker_died", "n1")]), (40, [])])
def test_a_node_is_lost_only_if_it_stopped_responding_when_the_job_stopped(silent_from, expected):
    incidents = first_of_two_nodes(spins, lambda t: Digest("n1", 2, {1: 9}, 1.0), silent_from)
    assert [(incident.cause, incident.culprit.host) for incident in incidents] == expected


@pytest.mark.parametrize(("silent_s", "is_lost"), [(0, False), (60, True), (100, False)])
def test_a_node_that_stopped_responding_much_earlier_or_later_than_the_job_is_not_lost(silent_s, is_lost):
    simulation = Simulation()
    for step in range(25):
        simulation.passes(4, lambda: [running(MAIN)])
        simulation.prints(f"step {step} loss 0.5")
    simulation.feed(records.Ranks({MAIN: (0, 2)}))
    simulation.passes(60, spins)
    digests = {"here": simulation.engine.digest(), "n1": Digest("n1", 2, {1: 9})}
    simulation.feed(records.Peers(merge(digests, {"n1": silent_s}), "here", 5.0))
    assert (find_lost_node(simulation.engine.history) is not None) == is_lost


@pytest.mark.parametrize(("seconds", "confidence"), [(120, "medium"), (400, "high")])
def test_a_silent_node_may_only_be_saving_at_first(seconds, confidence):
    (incident,) = first_of_two_nodes(spins, lambda t: Digest("n1", 2, {1: 9}, 1.0), 96, seconds)
    assert incident.confidence == confidence


@pytest.mark.parametrize(("silent", "expected"), [("ab", ("Node n", "0-1")), ("b", ("A task on node n", "1"))])
def test_a_node_is_lost_only_if_all_its_watchers_are(silent, expected):
    digests = {name: Digest("n", 3, {rank: 9}) for rank, name in enumerate("ab")} | {"c": Digest("m", 3, {2: 9})}
    first = merge(digests, dict.fromkeys(silent, 30)).silent[0]
    assert (first.subject, first.rank_set.ranks) == expected


def rounds(merger, digests, times, living):
    """Merges at each of the times, while only the `living` watchers write. Returns the last summary."""
    for now in times:
        for name in living:
            digests[name] = replace(digests[name], beat=digests[name].beat + 1, attempt=merger.attempt)
        cluster_summary = merger.merge(digests, now)
    return cluster_summary


def test_a_folder_that_hung_for_all_makes_nobody_silent_and_an_earlier_attempt_does_not_count():
    merger, digests = Merger("n0", 5, 0), nodes(STEP, STEP) | {"old": Digest("old", 2, {1: 9}, attempt="earlier")}
    merger.take_over(0)
    assert rounds(merger, digests, [0, 5, 10], ["n0", "n1"]).overview.running == 2
    assert rounds(merger, digests, [600], ["n0"]).overview.silent == []
    (silence,) = rounds(merger, digests, [605, 610, 615], ["n0"]).overview.silent
    assert (type(silence), silence.name, silence.seconds) == (Silence, "n1", 605)


def test_the_next_watcher_takes_over_and_knows_since_when_the_merger_is_silent():
    first, second, digests = Merger("n0", 5, 0), Merger("n1", 5, 0), nodes(STEP, STEP)
    first.take_over(0)
    for now in (0, 5, 10):
        second.receive(rounds(first, digests, [now], digests), now)
        assert not second.should_take_over(now, 1)
    assert not second.should_take_over(25, position=1)
    assert not second.should_take_over(30, position=100)
    assert second.should_take_over(30, position=1)
    second.take_over(30)
    (silence,) = rounds(second, digests, [30, 35, 40, 45], ["n1"]).overview.silent
    assert (silence.name, silence.seconds) == ("n0", 35)
    assert second.receive(rounds(first, digests, [50], ["n0"]), 50) and not second.is_merging


def test_a_torn_digest_is_left_out(tmp_path):
    files = PeerFiles.of_job(tmp_path, "../7")
    for name in "ab":
        files.write_digest(name, Digest("a long name"))
        files.write_digest(name, Digest(name))
    torn = next(tmp_path.glob("peers/*/b.digest"))
    torn.write_bytes(torn.read_bytes().replace(b'"b"', b'"c"'))
    assert files.digests() == {"a": Digest("a")}


@pytest.mark.parametrize(("childs_rank", "ranks"), [(1, {0: 10, 1: 11}), (8, {8: 11})])
def test_a_script_that_starts_itself_again_is_rank_0_only_on_the_first_node(childs_rank, ranks):
    parent = records.ProcessInfo(10, 0, 1, 10, "python", ("python", "train.py"), True, "torch")
    processes, usages = Processes(10), [records.Usage(pid, "S", 0, 1, 1) for pid in (10, 11)]
    processes.feed(records.Sample(usages, [parent, replace(parent, pid=11, parent=10, rank=childs_rank)]))
    assert {rank: process.pid for rank, process in processes.ranks().items()} == ranks
