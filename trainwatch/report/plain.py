"""Escapes the job's text, so that it cannot control a terminal or start a line of its own."""

import re

# These are the control characters except tab, the Unicode line separators, the marks that change the direction of
# text, and the surrogates, which UTF-8 cannot encode.
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Returns the text with each control character written as its Python escape."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def as_lines(lines: list[str]) -> str:
    """Returns the lines escaped, each with a line end."""
    return "".join(f"{plain(line)}\n" for line in lines)


def as_blocks(blocks: list[list[str]]) -> str:
    """Returns the blocks of lines escaped, with an empty line between two blocks."""
    return "\n".join(as_lines(block) for block in blocks if block)


def notice(text: str) -> str:
    """Returns one line with the prefix that marks trainwatch's own messages."""
    return as_lines([f"trainwatch: {text}"])
