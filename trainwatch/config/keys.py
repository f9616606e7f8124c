"""Settings as users write them: dotted keys, and values with units."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from trainwatch.config import units
from trainwatch.config.settings import Settings
from trainwatch.model.errors import TrainwatchError
from trainwatch.model.kinds import KINDS

ACTIONS = ("stop", "restart", "none")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def assign(settings: Settings, key: str, value: object, origin: str) -> Settings:
    """`value` is text, or a list or mapping of text: YAML's own guesses at types are never used."""
    tree = msgspec.to_builtins(settings)
    fields = {_key(path): path for path in _leaves(tree)}
    if isinstance(value, dict) and (key == "on" or any(each.startswith(f"{key}.") for each in fields)):
        for name, each in value.items():
            settings = assign(settings, f"{key}.{name}", each, origin)
        return settings
    if key == "on" or any(each.startswith(f"{key}.") for each in fields):
        if value == "":  # a section whose lines are all commented out
            return settings
        example = next((each for each in fields if each.startswith(f"{key}.")), "on.stall")
        raise TrainwatchError(f"{origin}: {key} is a group of settings", f"Set one of them, such as {example}")
    if key.startswith("on."):
        tree["on"][_one_of(key[3:], ["any", *KINDS], "kind", origin)] = _one_of(value, ACTIONS, "action", origin)
    elif key == "mute":
        names = value if isinstance(value, list) else _split_list(value)
        alarms = ["any", *KINDS, *(f"{kind}.{cause}" for kind, spec in KINDS.items() for cause in spec.causes)]
        tree["mute"] = [_one_of(name, alarms, "kind of alarm", origin) for name in names]
    elif key == "notify":  # its value is never quoted
        urls = value if isinstance(value, list) else [] if value in ("", "[]") else [value]
        if not all(isinstance(each, str) for each in urls):
            raise TrainwatchError(f"{origin}: notify is no list of URLs", "Put each in quotes")
        tree["notify"] = urls
    elif key in ("exec", "metrics.file", "metrics.listen") and not isinstance(value, str):
        raise TrainwatchError(f"{origin}: {key} cannot be a list or mapping", "Give one line of text")
    elif key in fields:
        return _assign_scalar(tree, fields[key], value, origin)
    else:
        nearest = _nearest(key, [*fields, "on.stall"])
        hint = f"Did you mean {nearest}?" if nearest else "`trainwatch config` lists them all"
        raise TrainwatchError(f"{origin}: unknown setting {key!r}", hint)
    return msgspec.convert(tree, Settings)


def all_keys() -> list[str]:
    return [_key(path) for path in _leaves(msgspec.to_builtins(Settings()))]


def as_written(settings: Settings) -> dict[str, Any]:
    """The settings as a config file has them."""

    def show(tree: dict[str, Any]) -> dict[str, Any]:
        return {_key((name,)): show_value(name, value) for name, value in tree.items()}

    def show_value(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return show(value)
        if name.endswith("_s"):
            return units.show_duration(value)
        if name.endswith("_bytes"):
            return units.show_size(value)
        if isinstance(value, float) and value.is_integer():
            return int(value)
        return list(value) if isinstance(value, tuple) else value

    return show(msgspec.to_builtins(settings))


def _assign_scalar(tree: dict[str, Any], path: tuple[str, ...], value: object, origin: str) -> Settings:
    section = tree[path[0]] if len(path) > 1 else tree
    text = value if isinstance(value, str) else "a list or mapping"
    problem = f"{origin}: {_key(path)} cannot be {text[:60]!r}"
    try:
        section[path[-1]] = _parse(path[-1], section[path[-1]], text)
        return msgspec.convert(tree, Settings)
    except msgspec.ValidationError as error:
        relation, bound = str(error).split(" - ")[0].split()[-2:]
        unit = " s" if path[-1].endswith("_s") else " bytes" if path[-1].endswith("_bytes") else ""
        raise TrainwatchError(problem, f"Give at {'least' if '>' in relation else 'most'} {bound}{unit}") from None
    except ValueError as expected:
        raise TrainwatchError(problem, f"Give {expected}") from None


def _parse(name: str, current: object, text: str) -> object:
    if name.endswith("_s"):
        return units.parse_duration(text)
    if name.endswith("_bytes"):
        return units.parse_size(text)
    if name == "pattern":
        return _checked_pattern(text)
    if name == "listen" and text:
        units.parse_address(text)
    if isinstance(current, str):
        if "\0" in text:
            raise ValueError("text with no NUL in it")
        return text
    if isinstance(current, bool):
        if text.lower() not in _BOOLEANS:
            raise ValueError("true or false")
        return _BOOLEANS[text.lower()]
    if isinstance(current, int):
        if not re.fullmatch(r"-?[0-9]{1,9}", text):
            raise ValueError("a whole number")
        return int(text)
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ValueError("a number")


def _checked_pattern(text: str) -> str:
    example = r"such as 'it=(?P<step>\d+) L=(?P<loss>\S+)'"
    try:
        groups = set(re.compile(text).groupindex)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"a regular expression ({error}), {example}") from None
    if text and not (groups and groups <= {"step", "epoch", "loss"}):
        raise ValueError(f"a regular expression with groups named step, epoch or loss, {example}")
    return text


def _leaves(tree: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    for name, value in tree.items():
        if name != "on":
            yield from ((name, each) for each in value) if isinstance(value, dict) else [(name,)]


def _key(path: tuple[str, ...]) -> str:
    return ".".join(path).removesuffix("_s").removesuffix("_bytes")


def _split_list(value: object) -> list[object]:
    if not isinstance(value, str):
        return [value]
    if value.count("[") != value.count("]"):
        return [value]
    return [name.strip(" '\"") for name in value.strip("[] ").split(",") if name.strip()]


def _one_of(value: object, choices: Iterable[str], noun: str, origin: str) -> str:
    choices = list(choices)
    if isinstance(value, str) and value in choices:
        return value
    text = value[:60] if isinstance(value, str) else "a list or mapping"
    nearest = _nearest(text, choices)
    hint = f"Did you mean {nearest}?" if nearest else f"Choose from {', '.join(choices)}"
    raise TrainwatchError(f"{origin}: unknown {noun} {text!r}", hint)


def _nearest(word: str, choices: list[str]) -> str | None:
    import difflib  # only after a typo: the job waits for every import

    same_ending = [each for each in choices if each.endswith(f".{word}")]
    return next(iter(same_ending or difflib.get_close_matches(word, choices, n=1)), None)
