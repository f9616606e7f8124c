"""Names the job's packages as pip does, so that one name has one spelling in every run."""

import re
from collections.abc import Mapping


def canonical_name(name: str) -> str:
    """Returns the form that PEP 503 defines, such as "stable-baselines3" for stable_baselines3."""
    return re.sub(r"[-_.]+", "-", name).lower()


def by_canonical_name(versions: Mapping[str, str]) -> dict[str, str]:
    return {canonical_name(name): version for name, version in versions.items()}
