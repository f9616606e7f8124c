"""Numba."""

from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software("numba", frames={Tag.COMPILING: (r"/numba/core/compiler",)})
