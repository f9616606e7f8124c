"""Defines the results of `trainwatch doctor`."""

from typing import Literal

from msgspec import Struct


class Check(Struct):
    """The result of one check."""

    topic: str
    status: Literal["ok", "note", "problem"]  # A note is worth knowing, but needs no action now.
    text: str
    fix: str | None = None
