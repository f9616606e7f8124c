"""Says which packages matter to training, and which files belong to them."""

import re
from functools import cache

from trainwatch.ecosystem.catalog import all_software, any_of, captured


@cache
def reported_packages() -> frozenset[str]:
    """Returns the names of the packages whose installed versions an incident lists."""
    return frozenset(name for software in all_software() for name in software.packages)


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
