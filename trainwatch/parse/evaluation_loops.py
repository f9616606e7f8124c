"""Finds the loops that validate a model in the same function that trains it, where no frame's name can show that."""

import ast
import re
from collections.abc import Sequence

from trainwatch.parse.source import MAX_PARSED_LINES
from trainwatch.parse.syntax import called, lines_of, parsed, within

_HELD_OUT = re.compile(r"(?i)(?<![a-z])(?:val|valid|validation|eval|test|dev)(?:loader|set|data|_\w+)?(?![a-z])")
_TRAINS = re.compile(r"backward|step|apply_gradients|update_weights|fit|\w*train_?(?:step|batch|on_batch)")


def lines_of_evaluation_loops(lines: Sequence[str]) -> frozenset[int]:
    """Returns the lines of each `for` over something that is named like held-out data, unless it trains on that."""
    tree = parsed(lines) if len(lines) <= MAX_PARSED_LINES else None
    loops = [node for node in ast.walk(tree) if isinstance(node, ast.For)] if tree else []
    evaluating = [
        loop
        for loop in loops
        if _HELD_OUT.search(ast.unparse(loop.iter))
        and not any(_TRAINS.fullmatch(called(node) or "") for node in within(loop.body))
    ]
    return lines_of(evaluating)
