"""Loads the settings from files and flags.

A later source overrides an earlier one: the preset, the user's file, ./trainwatch.yaml, --config, --set, --on.
"""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from trainwatch.config.keys import assign
from trainwatch.config.settings import Settings
from trainwatch.model.errors import TrainwatchError

# Both are far above what a real config needs. They keep a wrong file from using up memory or Python's stack.
MAX_CONFIG_BYTES = 100_000
MAX_CONFIG_DEPTH = 20

# ./trainwatch.yaml may have come with someone else's repository. So it may not set what stops the job, runs a command,
# writes a file or uses the network.
_UNSAFE_GROUPS = ("on", "stop", "restart", "notify", "exec", "telling", "metrics")
_INDENT_AND_KEY = re.compile(r"(?m)^[ \xa0]*(?:[\w.]+:[ \xa0]*)?")


def with_found_files(settings: Settings, warn: Callable[[str], None], config: Path | None = None) -> Settings:
    """Applies the user's own config file, and then ./trainwatch.yaml unless that is the file given as `config`."""
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")) / "trainwatch"
    for path in (folder / "trainwatch.yaml", folder / "config.yaml"):
        if os.path.isfile(path):
            settings = _apply(settings, _read(path), path)
    local = Path("trainwatch.yaml")
    is_given_as_config = config is not None and os.path.realpath(config) == os.path.realpath(local)
    if os.path.isfile(local) and not is_given_as_config:
        settings = _with_untrusted_file(settings, local, warn)
    return settings


def with_overrides(settings: Settings, config: Path | None, sets: Sequence[str], ons: Sequence[str] = ()) -> Settings:
    """Applies --config, then each --set, then each --on."""
    if config:
        settings = _apply(settings, _read(config), config)
    for pair in sets:
        key, value = _split_pair(pair, "--set", example="stall.after=2min")
        settings = assign(settings, key, value, "--set")
    for pair in ons:
        kind, action = _split_pair(pair, "--on", example="stall=stop")
        settings = assign(settings, f"on.{kind}", action, "--on")
    return settings


def _split_pair(pair: str, flag: str, example: str) -> tuple[str, str]:
    key, equals, value = pair.partition("=")
    # A URL in the wrong place may hold a secret, so the error shows only its scheme.
    if not equals or "://" in key:
        raise TrainwatchError(f"{flag} {pair.partition('://')[0]} has no '='", f"Write it like {flag} {example}")
    return key.strip(), value.strip()


def _with_untrusted_file(settings: Settings, path: Path, warn: Callable[[str], None]) -> Settings:
    entries = _read(path)
    ignored = [key for key in entries if key.partition(".")[0] in _UNSAFE_GROUPS]
    settings = _apply(settings, {key: value for key, value in entries.items() if key not in ignored}, path)
    if _would_change(settings, entries, path):
        warn(
            f"./{path} may only tune detection, so these settings in it are ignored: {', '.join(ignored)}."
            f" To use them, pass --config {path}"
        )
    return settings


def _would_change(settings: Settings, entries: dict[str, Any], path: Path) -> bool:
    try:
        return _apply(settings, entries, path) != settings
    except TrainwatchError:
        # The mistake is in an ignored setting, so it gets the warning and does not keep the job from starting.
        return True


def _apply(settings: Settings, entries: dict[str, Any], path: Path) -> Settings:
    for key, value in entries.items():
        settings = assign(settings, key, value, str(path))
    return settings


def _read(path: Path) -> dict[str, Any]:
    # The codec is slow to import, which would delay the start of every job that has no config file.
    from trainwatch.model.codec import decode_text

    try:
        with open(path, "rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise TrainwatchError(f"cannot read {path}: {error.strerror}", "Check the path and its permissions") from None
    if len(data) > MAX_CONFIG_BYTES:
        raise TrainwatchError(f"{path} is over {MAX_CONFIG_BYTES // 1000} kB", "Check that it is the right file")
    # Text that was copied from a web page has no-break spaces, which YAML reads as letters.
    text = _INDENT_AND_KEY.sub(lambda match: match[0].replace("\xa0", " "), decode_text(data))
    entries = _parse_yaml(text, path)
    if entries and not isinstance(entries, dict):
        raise TrainwatchError(f"{path} has no settings", "Write `key: value` lines, as `trainwatch config` prints them")
    return entries or {}


def _parse_yaml(text: str, path: Path) -> Any:
    # The job waits for every import, so this one is made only where there is a file.
    import yaml

    try:
        return yaml.load(text, _text_only_loader(path))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = _location(path, mark) if mark else path
        problem = getattr(error, "problem", None) or "it is not text"
        hint = "Compare it with the output of `trainwatch config`"
        raise TrainwatchError(f"{where} is not valid YAML: {problem}", hint) from None


def _text_only_loader(path: Path) -> Any:
    """Returns a loader class that reads every value as text. YAML's own types read `on` as true and `1:30` as 90."""
    import yaml

    class TextOnlyLoader(yaml.BaseLoader):
        depth = 0

        def compose_node(self, parent: Any, index: Any) -> Any:
            self.depth += 1
            if self.depth > MAX_CONFIG_DEPTH:
                hint = "Settings need three levels at most"
                raise TrainwatchError(f"{path} is nested over {MAX_CONFIG_DEPTH} deep", hint)
            node = super().compose_node(parent, index)
            self.depth -= 1
            return node

        def construct_scalar(self, node: Any) -> Any:
            # `decode_text` puts this character in place of bytes that it cannot decode.
            if "\ufffd" in node.value:
                raise TrainwatchError(f"{_location(path, node.start_mark)} is not UTF-8", "Save the file as UTF-8")
            return super().construct_scalar(node)

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            seen = set()
            for key, _ in node.value:
                if isinstance(key.value, str) and key.value in seen:
                    where = _location(path, key.start_mark)
                    raise TrainwatchError(f"{where}: {key.value} is set twice", "Merge the two entries")
                seen.add(str(key.value))
            return super().construct_mapping(node, deep)

    return TextOnlyLoader


def _location(path: Path, mark: Any) -> str:
    return f"{path}, line {mark.line + 1}"
