"""What the source of a loop says about how it ends."""

import ast

import pytest

from trainwatch.parse.loops import describe_loop


def described(source):
    return describe_loop(ast.parse(source).body[0], source.splitlines()[0])


CASES = {
    "a loop over data ends with it": (
        "for index, batch in enumerate(loader):\n loss = model(batch)\n loss.backward()",
        {"open_ended": False, "counters": ("index", "batch"), "assigned": ("loss",), "ordered": True, "trains": True},
    ),
    "the items of a list have no order": ("for path in paths:\n read(path)", {"ordered": False, "trains": False}),
    "the loop over epochs is not the one that trains": (
        "for epoch in range(9):\n total = 0\n seen = 0\n for batch in loader:\n  seen += 1\n  loss.backward()",
        {"trains": False, "assigned": ("total",)},
    ),
    "an else is not part of the loop": ("for a in b:\n pass\nelse:\n done()", {"first": 1, "last": 2}),
    "while True has no exit": ("while True:\n work()", {"open_ended": True, "has_exit": False, "bounded": False}),
    "a break leaves only the inner loop": ("while True:\n for a in b:\n  break", {"has_exit": False}),
    "a return leaves every loop": ("while True:\n for a in b:\n  return", {"has_exit": True}),
    "a return in a nested function leaves none": ("while True:\n def f():\n  return", {"has_exit": False}),
    "sys.exit() is an exit": ("while True:\n sys.exit()", {"has_exit": True}),
    "a count that always rises bounds the loop": (
        "while step < last:\n step += 1",
        {"counters": ("step",), "bounded": True},
    ),
    "a count that may be skipped does not": (
        "while step < last:\n if bad():\n  continue\n step += 1",
        {"counters": ("step",), "bounded": False},
    ),
    "nor does a value that is drawn again": (
        "while abs(a - b) < gap:\n a, b = draw(), draw()",
        {"counters": ("a", "b"), "bounded": False, "retries": False},
    ),
    "a list that always shrinks does": ("while self.todo:\n run(self.todo.pop())", {"bounded": True}),
    "a deadline does": ("while time.monotonic() < deadline:\n poll()", {"bounded": True}),
    "a clock that is only printed does not": ("while not ready:\n print(time.time())", {"bounded": False}),
    "count() is endless": ("for step in itertools.count():\n work()", {"open_ended": True, "has_exit": False}),
    "count() with a limit is bounded": (
        "for step in count():\n if step > 9:\n  break",
        {"counters": ("step",), "bounded": True, "retries": False},
    ),
    "repeat() is endless": ("for batch in repeat(one):\n work()", {"open_ended": True}),
    "repeat() with a number is not": ("for batch in repeat(one, 9):\n work()", {"open_ended": False}),
    "an attempt is not progress": (
        "while attempts < 9:\n attempts += 1\n connect()",
        {"counters": (), "retries": True},
    ),
    "a try that leaves is a retry": ("while True:\n try:\n  return get()\n except OSError:\n  pass", {"retries": True}),
    "a range of attempts is a retry": (
        "for attempt in range(9):\n if connect():\n  break",
        {"open_ended": True, "bounded": True, "retries": True},
    ),
    "so is a range that only checks and sleeps": (
        "for _ in range(9):\n if ready():\n  break\n sleep(1)",
        {"open_ended": True, "retries": True},
    ),
    "a range whose variable is used is work": (
        "for i in range(9):\n if load(i):\n  break\n sleep(1)",
        {"open_ended": False},
    ),
    "so is one whose variable has a name": (
        "for shard in range(9):\n if load():\n  break\n sleep(1)",
        {"open_ended": False},
    ),
    "a generator goes on only while it is asked": ("while True:\n yield draw()", {"open_ended": False}),
    "unless it may skip the yield": ("while True:\n if good():\n  yield draw()", {"open_ended": True}),
    "items come from queues and iterators, and not from dicts": (
        "while True:\n task = tasks.get()\n row = next(rows)\n size = sizes.get(task)",
        {"taken": ("row", "task")},
    ),
    "what is indexed may change": ("while True:\n grid[0] = 1\n n = 2", {"changes": ("grid", "n")}),
    "a loop may watch a process": ("while child.poll() is None:\n sleep(1)", {"watches": True}),
}


@pytest.mark.parametrize(("source", "expected"), CASES.values(), ids=CASES)
def test_a_loop_is_described(source, expected):
    loop = described(source)
    assert {field: getattr(loop, field) for field in expected} == expected
