"""What the job's signal handler raises inside the probe reaches the job, and what the probe raises does not."""

import ast
import json
from pathlib import Path

import pytest
from support import other_pythons

import trainwatch.probe

# No handler of the job's runs in the probe's own threads, or before the job's first line.
OUT_OF_REACH = {"trainwatch_thread._run", "trainwatch_ranks._listen", "trainwatch_probe._start"}
# These are how a generator ends, how the probe leaves a replay, and how a module is found to be missing.
NOT_ERRORS = {"StopIteration", "_jaxprs.CannotReplay", "ImportError"}


def lets_the_jobs_exception_through(handler):
    first, last = ast.unparse(handler.body[0]), ast.unparse(handler.body[-1])
    return first.replace("probe.", "").split() == ["if", "is_jobs_exception():", "raise"] or last == "raise"


def test_every_except_asks_whose_exception_it_has():
    swallowing = set()
    for path in Path(trainwatch.probe.__file__).parent.glob("*.py"):
        text = path.read_text()
        assert "suppress(" not in text, path
        tree = ast.parse(text)
        # The walk comes to an inner function last, so that one is kept.
        owners = {
            node: owner.name for owner in ast.walk(tree) if hasattr(owner, "decorator_list") for node in ast.walk(owner)
        }
        handlers = [node for node in ast.walk(tree) if isinstance(node, ast.ExceptHandler)]
        swallowing |= {
            f"{path.stem}.{owners.get(handler)}"
            for handler in handlers
            if ast.unparse(handler.type) not in NOT_ERRORS and not lets_the_jobs_exception_through(handler)
        }
    assert swallowing == OUT_OF_REACH


HANDLERS = """
    import ctypes, functools, json, trainwatch_probe

    class Stop(Exception):
        pass

    def plain(number, frame):
        raise ValueError

    def any_arguments(*arguments, option=None):
        signal.signal(signal.SIGUSR1, signal.SIG_DFL)
        raise RuntimeError

    def tidy(number, frame):
        del number, frame
        raise OSError

    class Handler:
        def __call__(self, *arguments):
            raise KeyError

    def signalled(handler):
        signal.signal(signal.SIGUSR1, handler)
        os.kill(os.getpid(), signal.SIGUSR1)
        time.sleep(60)

    def thrown_in(kind):
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(threading.get_ident()), ctypes.py_object(kind))
        while True:
            time.sleep(0.001)

    def recurse():
        recurse()

    class Library:
        def method(self):
            pass

    def reaches_the_job(action):
        trainwatch_probe.load("trainwatch_hooks").after(Hooked, "method", lambda *_: action())
        try:
            Hooked().method()
        except Exception:
            return True
        return False

    cases = {
        "a function": lambda: signalled(plain),
        "one that takes itself off": lambda: signalled(any_arguments),
        "one that deletes its arguments": lambda: signalled(tidy),
        "a partial": lambda: signalled(functools.partial(plain)),
        "an object": lambda: signalled(Handler()),
        "another thread's class": lambda: thrown_in(Stop),
        "another thread's timeout": lambda: thrown_in(TimeoutError),
        "our mistake": lambda: None.name,
        "our error in the standard library": lambda: json.dumps(object()),
        "our error of its class": lambda: json.loads("{"),
        "our lack of a file": lambda: trainwatch_probe.load("trainwatch_nothing"),
        "our full stack": recurse,
    }
    reached = {}
    for name, action in cases.items():
        Hooked = type("Hooked", (Library,), {})
        reached[name] = reaches_the_job(action)
    print(json.dumps(reached))
"""


@pytest.mark.parametrize("python", other_pythons())
def test_any_sort_of_handler_is_told_from_a_failure_of_ours(lab, python):
    lab.script(HANDLERS)
    done = lab.complete(lab.quietly([python, "job.py"]), text=True)
    reached = json.loads(done.stdout)
    assert len(reached) == 12
    assert reached == {name: not name.startswith("our ") for name in reached}


def test_torchs_own_handler_stops_a_step_and_turns_no_check_off(lab):
    """All of the traceback lies in torch's files and ours, as that of a check which has failed does."""
    job = """
        import torch, trainwatch_tensors as tensors
        from torch.distributed.elastic.multiprocessing.api import SignalException, _terminate_process_handler
        signal.signal(signal.SIGTERM, _terminate_process_handler)
        optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], 0.1)
        def terminate(_):
            signal.raise_signal(signal.SIGTERM)
        terminate.__code__ = terminate.__code__.replace(co_filename=tensors.__code__.co_filename)
        tensors.after_step.add(terminate)
        for _ in range(3):
            try:
                optimizer.step()
            except SignalException:
                print("caught")
    """
    assert lab.complete(lab.quietly(lab.script(job)), text=True).stdout == "caught\n" * 3
