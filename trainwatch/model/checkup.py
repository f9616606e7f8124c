"""What `doctor` finds."""

from typing import Literal

from msgspec import Struct


class Check(Struct):
    topic: str
    status: Literal["ok", "note", "problem"]  # a note costs nothing as things stand
    text: str
    fix: str | None = None
