"""Says which packages matter to training, and which files belong to them."""

import re
from collections.abc import Mapping
from functools import cache

from trainwatch.ecosystem.catalog import all_software, any_of, captured

_BUILD = re.compile(r"-(?:cpu|gpu|rocm|intel|aarch64|nightly|cu\d+)$")


@cache
def reported_packages() -> frozenset[str]:
    """Returns the names of the well-known packages, whose installed versions are recorded at the start."""
    return frozenset(name for software in all_software() for name in software.packages)


def is_well_known(distribution: str) -> bool:
    """Decides whether it is a library for training, or a build of one such as tensorflow-cpu."""
    return _BUILD.sub("", distribution).replace("-", "_") in reported_packages()


def well_known_first(versions: Mapping[str, str]) -> list[tuple[str, str]]:
    return sorted(versions.items(), key=lambda package: (not is_well_known(package[0]), package[0]))


def framework_in(maps: bytes) -> str | None:
    """Returns the framework that a process most likely trains with, given the contents of its /proc/PID/maps."""
    loaded = {
        software.name: software.framework
        for software in all_software()
        if software.framework and software.framework.mapped_path in maps
    }
    return next((name for name, framework in loaded.items() if loaded.keys().isdisjoint(framework.yields_to)), None)


def source_tree_of(file: str) -> str | None:
    """Returns the package that a file belongs to, if the package was installed from its source tree."""
    match = _source_tree().search(file)
    return captured(match) if match else None


def is_generated(file: str) -> bool:
    """Decides whether a library or an installer wrote the file."""
    return _generated_file().search(file) is not None


@cache
def _source_tree() -> re.Pattern[str]:
    return any_of(pattern for software in all_software() for pattern in software.source_trees)


@cache
def _generated_file() -> re.Pattern[str]:
    return any_of(pattern for software in all_software() for pattern in software.generated_files)
