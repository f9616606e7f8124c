"""Puts the settings together. Later wins: preset, the user's file, ./trainwatch.yaml, --config, --set, --on."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from trainwatch.config.keys import assign
from trainwatch.config.settings import Settings
from trainwatch.model.codec import decode_text
from trainwatch.model.errors import TrainwatchError

MAX_CONFIG_BYTES = 100_000
MAX_CONFIG_DEPTH = 20
_MAY_ACT = ("on", "stop", "restart", "notify", "exec", "telling", "metrics")
_INDENT_AND_KEY = re.compile(r"(?m)^[ \xa0]*(?:[\w.]+:[ \xa0]*)?")


def with_found_files(settings: Settings, warn: Callable[[str], None], config: Path | None = None) -> Settings:
    home = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")) / "trainwatch"
    for path in (home / "trainwatch.yaml", home / "config.yaml"):
        if os.path.isfile(path):
            settings = _apply(settings, _read(path), path)
    local = Path("trainwatch.yaml")
    if os.path.isfile(local) and not (config and os.path.realpath(config) == os.path.realpath(local)):
        entries = _read(local)
        # It may have come with someone else's repository.
        refused = [key for key in entries if key.partition(".")[0] in _MAY_ACT]
        tuned = _apply(settings, {key: entries[key] for key in entries if key not in refused}, local)
        if _would_change(tuned, entries, local):
            warn(f"./trainwatch.yaml may not act, so {', '.join(refused)} is ignored. Pass --config trainwatch.yaml")
        settings = tuned
    return settings


def with_overrides(settings: Settings, config: Path | None, sets: Sequence[str], ons: Sequence[str] = ()) -> Settings:
    if config:
        settings = _apply(settings, _read(config), config)
    for flag, prefix, pairs, example in [("--set", "", sets, "stall.after=2min"), ("--on", "on.", ons, "stall=stop")]:
        for pair in pairs:
            key, equals, value = pair.partition("=")
            if not equals or "://" in key:
                raise TrainwatchError(
                    f"{flag} {pair.partition('://')[0]} has no '='", f"Write it like {flag} {example}"
                )
            settings = assign(settings, prefix + key.strip(), value.strip(), flag)
    return settings


def _would_change(settings: Settings, entries: dict[str, Any], path: Path) -> bool:
    try:
        return _apply(settings, entries, path) != settings
    except TrainwatchError:  # in a part that is ignored
        return True


def _apply(settings: Settings, entries: dict[str, Any], path: Path) -> Settings:
    for key, value in entries.items():
        settings = assign(settings, key, value, str(path))
    return settings


def _read(path: Path) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise TrainwatchError(f"cannot read {path}: {error.strerror}", "Check the path and its permissions") from None
    if len(data) > MAX_CONFIG_BYTES:
        raise TrainwatchError(f"{path} is over {MAX_CONFIG_BYTES // 1000} kB", "Check that it is the config you meant")
    # Text that was copied from a web page has no-break spaces, which YAML takes for letters.
    text = _INDENT_AND_KEY.sub(lambda match: match[0].replace("\xa0", " "), decode_text(data))
    entries = _parse_yaml(text, path)
    if entries and not isinstance(entries, dict):
        raise TrainwatchError(f"{path} holds no settings", "Write `key: value` lines, as `trainwatch config` does")
    return entries or {}


def _parse_yaml(text: str, path: Path) -> Any:
    import yaml  # 25 ms before the job starts, so only where there is a file

    class TextOnlyLoader(yaml.BaseLoader):
        """YAML's own types would read `on` as true and `1:30` as 90."""

        depth = 0

        def compose_node(self, parent: Any, index: Any) -> Any:
            self.depth += 1
            if self.depth > MAX_CONFIG_DEPTH:
                raise TrainwatchError(f"{path} is nested over {MAX_CONFIG_DEPTH} deep", "Settings need three at most")
            node = super().compose_node(parent, index)
            self.depth -= 1
            return node

        def construct_scalar(self, node: Any) -> Any:
            if "\ufffd" in node.value:
                line = node.start_mark.line + 1
                raise TrainwatchError(f"{path}, line {line} is not UTF-8", "Save the file as UTF-8")
            return super().construct_scalar(node)

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            seen = set()
            for key, _ in node.value:
                if isinstance(key.value, str) and key.value in seen:
                    line = key.start_mark.line + 1
                    raise TrainwatchError(f"{path}, line {line}: {key.value} is set twice", "Merge the two")
                seen.add(str(key.value))
            return super().construct_mapping(node, deep)

    try:
        return yaml.load(text, TextOnlyLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        problem = getattr(error, "problem", None) or "it is not text"
        raise TrainwatchError(f"{where} is not valid YAML: {problem}", "Compare it with `trainwatch config`") from None
