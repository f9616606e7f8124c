"""Prints the output of a command that --follow repeats."""

import sys

from trainwatch.cli.options import emit
from trainwatch.model import codec

_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def print_json(value: object, follow: bool) -> None:
    """With `follow`, each update is one line."""
    emit((codec.encode(value) + b"\n" if follow else codec.encode_pretty(value)).decode())


def print_text(text: str, follow: bool) -> None:
    if follow and sys.stdout.isatty():
        emit(_CLEAR_SCREEN)
    emit(f"{text}\n" if follow else text, is_prose=True)
