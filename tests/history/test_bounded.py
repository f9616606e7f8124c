"""Tests which key a bounded mapping drops."""

from trainwatch.history.bounded import BoundedDict


def test_only_a_new_key_drops_the_oldest():
    bounded = BoundedDict(2)
    bounded.update(a=1, b=2)
    bounded["a"] = 3
    assert list(bounded.items()) == [("a", 3), ("b", 2)]
    bounded["c"] = 4
    assert list(bounded) == ["b", "c"]


def test_a_key_that_was_moved_to_the_end_is_the_newest():
    bounded = BoundedDict(2)
    bounded.update(a=1, b=2)
    bounded.move_to_end("a")
    bounded["c"] = 3
    assert list(bounded) == ["a", "c"]
