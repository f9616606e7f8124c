"""Finds the lines of a source file whose result is only logged, and so is a metric whatever it is called."""

import ast
import re
from collections.abc import Sequence

from trainwatch.parse.source import MAX_PARSED_LINES
from trainwatch.parse.syntax import called, lines_of, parsed, within

_LOGS = re.compile(r"print|log(?:_\w+)?|info|debug|add_scalars?|scalar|set_postfix|set_description|writerow|report")
# A function that returns one of these does the work itself, even if the caller only prints the number.
_RESULT_OF_THE_WORK = re.compile(r"(?i)loss|cost|error|reward|return|steps|length|count")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
MAX_HOPS = 3  # A value is followed through this many variables.


def lines_only_logged(lines: Sequence[str]) -> frozenset[int]:
    """Returns the numbers of those lines. A file that cannot be parsed has none."""
    tree = parsed(lines) if len(lines) <= MAX_PARSED_LINES else None
    if tree is None:
        return frozenset()
    logged: list[ast.stmt] = []
    for scope in [tree, *(node for node in ast.walk(tree) if isinstance(node, _FUNCTIONS))]:
        nodes = list(within(scope.body))
        simple = [node for node in nodes if isinstance(node, ast.Expr | ast.Assign | ast.AugAssign)]
        logged += _only_logged(simple, [node for node in nodes if isinstance(node, ast.Name)])
    return lines_of(logged)


def _only_logged(statements: Sequence[ast.stmt], names: Sequence[ast.Name]) -> list[ast.stmt]:
    logged: list[ast.stmt] = [
        node for node in statements if isinstance(node, ast.Expr) and _LOGS.fullmatch(called(node.value) or "")
    ]
    targets = {statement: _targets(statement) for statement in statements}
    for _ in range(MAX_HOPS):
        harmless = {node for statement in logged for node in ast.walk(statement)}
        harmless |= {target for of_one in targets.values() for target in of_one}
        read = [name for name in names if isinstance(name.ctx, ast.Load)]
        used_otherwise = {name.id for name in read if name not in harmless}
        reaches_log = {node.id for statement in logged for node in ast.walk(statement) if isinstance(node, ast.Name)}
        logged += [
            statement
            for statement, of_one in targets.items()
            if statement not in logged and any(target.id in reaches_log for target in of_one)
            if not any(target.id in used_otherwise or _RESULT_OF_THE_WORK.search(target.id) for target in of_one)
        ]
    return logged


def _targets(statement: ast.stmt) -> list[ast.Name]:
    """Returns the variables that the statement sets or adds to, or none if it changes anything else."""
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=targets)]) | ast.Assign(targets=targets):
            pass
        case ast.AugAssign(target=target) | ast.Expr(ast.Call(ast.Attribute(target, "append" | "extend"))):
            targets = [target]
        case _:
            return []
    variables = [target.value if isinstance(target, ast.Subscript) else target for target in targets]
    names = [variable for variable in variables if isinstance(variable, ast.Name)]
    return names if len(names) == len(variables) else []
