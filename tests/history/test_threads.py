"""How the samples of each thread are kept from one stack dump to the next."""

import pytest
from simulation import MAIN, STANDARD

from trainwatch.history.threads import SAMPLES_KEPT, SAMPLES_SEARCHED_FOR_STACK, ThreadHistories, own_frames
from trainwatch.model.records import StackDump
from trainwatch.model.stacks import Frame, ProcessDump, Thread

TRAIN = Frame("/job/train.py", "train", 5)
FORK = Frame(f"{STANDARD}/multiprocessing/popen_fork.py", "_launch", 74)
PROCESS_START = Frame(f"{STANDARD}/multiprocessing/process.py", "_bootstrap", 297)
TASK = Frame("/job/train.py", "task", 9)

READ, UNREAD, FINALIZING = Thread(MAIN, frames=(TRAIN,)), Thread(MAIN), Thread(MAIN, frames=())
SAVER = Thread(MAIN + 1, name="saver", frames=(TASK,))


def after(*dumps):
    """Returns the histories after these stack dumps of one process. Each dump is a list of threads."""
    histories = ThreadHistories()
    for threads in dumps:
        histories.feed(StackDump([ProcessDump(MAIN, tuple(threads))]))
    return histories


@pytest.mark.parametrize(("dumps", "has_dropped"), [(SAMPLES_KEPT, False), (SAMPLES_KEPT + 1, True)])
def test_only_the_latest_samples_are_kept(dumps, has_dropped):
    main = after(*[[READ]] * dumps).main_of(MAIN)
    assert (len(main.samples), main.has_dropped_samples) == (SAMPLES_KEPT, has_dropped)


@pytest.mark.parametrize(
    ("failures", "frames"), [(SAMPLES_SEARCHED_FOR_STACK - 1, (TRAIN,)), (SAMPLES_SEARCHED_FOR_STACK, ())]
)
def test_a_stack_outlasts_a_few_failed_dumps(failures, frames):
    assert after([READ], *[[UNREAD]] * failures).main_of(MAIN).last.frames == frames


def test_a_thread_that_has_ended_is_forgotten():
    assert [thread.key for thread in after([READ, SAVER], [READ]).of(MAIN)] == [MAIN]


def test_a_thread_is_named_after_its_process():
    names = [thread.name_in("rank 0") for thread in after([SAVER, READ]).of(MAIN)]
    assert names == ["thread saver of rank 0", "rank 0"]


@pytest.mark.parametrize(
    ("dumps", "has_no_python"),
    [([[FINALIZING]], True), ([[FINALIZING], [UNREAD]], True), ([[UNREAD]], False), ([[FINALIZING, SAVER]], False)],
)
def test_a_python_without_frames_is_told_from_a_failed_dump(dumps, has_no_python):
    main = after([READ], *dumps).main_of(MAIN)
    assert (main.ran_python, main.has_no_python) == (True, has_no_python)


def test_a_process_that_has_ended_is_forgotten():
    histories = after([READ])
    histories.keep_only({MAIN + 5})
    assert (histories.main_of(MAIN), histories.latest, histories.dumps) == (None, {}, 1)
    histories.clear()
    assert histories.dumps == 0


def test_the_frames_inherited_through_a_fork_are_left_out():
    assert own_frames((TRAIN, FORK, PROCESS_START, TASK)) == ((PROCESS_START, TASK), True)
    assert own_frames((PROCESS_START, TASK)) == ((PROCESS_START, TASK), False)
    assert own_frames((TRAIN,)) == ((TRAIN,), False)
