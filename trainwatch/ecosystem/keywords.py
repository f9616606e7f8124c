"""Finds plain strings that a text must contain to match a regular expression."""

import re

# A token is an escape, a character class, a repeat count or a single character.
_TOKEN = re.compile(r"\\[xuU\d]\w*|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{[\d,]*\}|.")
_LITERAL = re.compile(r"\\\W|[^\\.^$*+?()]")
_MAKES_OPTIONAL = ("?", "*", "{")


def keywords_of(pattern: str) -> list[str]:
    """Returns the longest required string of each alternative of the pattern. Groups are not looked into."""
    return [_longest_literal(tokens) for tokens in _alternatives(pattern)]


def _alternatives(pattern: str) -> list[list[str]]:
    """Splits the pattern's tokens at each `|` outside a group. Of a group, only the closing parenthesis is kept."""
    alternatives: list[list[str]] = [[]]
    depth = 0
    for token in _TOKEN.findall(pattern):
        if token == "(":
            depth += 1
        elif token == ")":
            depth -= 1
        if depth > 0:
            continue
        if token == "|":
            alternatives.append([])
        else:
            alternatives[-1].append(token)
    return alternatives


def _longest_literal(tokens: list[str]) -> str:
    literals = [""]
    for token in tokens:
        if token.startswith(_MAKES_OPTIONAL):
            literals[-1] = literals[-1][:-1]
            literals.append("")
        elif _LITERAL.fullmatch(token):
            literals[-1] += token[-1]
        else:
            literals.append("")
    return max(literals, key=len)
