"""Recognizes the lists and mappings inside libraries that the user's code can fill without naming them."""

import re

from trainwatch.ecosystem.catalog import all_software
from trainwatch.ecosystem.software import Container


def container_at(path: str) -> Container | None:
    """Returns the library's container that a variable such as `model.layers[...]._forward_hooks` is, if any."""
    name = path.replace("[...]", "").rpartition(".")[2]
    containers = (container for software in all_software() for container in software.containers)
    return next((container for container in containers if re.fullmatch(container.name, name)), None)
