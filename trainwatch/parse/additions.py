"""The lines of a source file that add to a variable."""

import ast
import re
import warnings
from collections.abc import Iterator

_ADDS = {"append", "appendleft", "extend", "add", "update", "insert", "setdefault", "put", "put_nowait", "heappush"}
# Containers inside libraries, and the calls that add to them.
_FILLED_BY = {
    r"_\w+_hooks": r"register_\w*hook",
    r"matplotlib's open figures": r"figure|subplots",
    r"handlers": r"addHandler",
}


def lines_that_add(source: str, path: str, function: str = "") -> list[tuple[int, str]]:
    """Line and function. `path` is as in `corpus.features[...]`; those in `function` come first."""
    owner, _, name = path.replace("[...]", "").rpartition(".")
    calls = next((call for container, call in _FILLED_BY.items() if re.fullmatch(container, name)), None)
    if not re.search(calls or re.escape(name), source):
        return []
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = list(_with_functions(ast.parse(source), "<module>"))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    found = []
    for node, inside in nodes:
        fills = isinstance(node, ast.Call) and calls and re.fullmatch(calls, _name_of(node.func))
        if isinstance(node, ast.FunctionDef) and node.name == name and node.decorator_list:
            found.append((node.decorator_list[0].lineno, name))  # a cache
        elif fills or any(_is(each, name, bool(owner)) for each in _grown_by(node)):
            found.append((node.lineno, inside))
    return sorted(set(found), key=lambda each: (each[1] != function, each[0]))


def _with_functions(node: ast.AST, inside: str) -> Iterator[tuple[ast.stmt | ast.expr, str]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt | ast.expr):
            yield child, inside
        yield from _with_functions(child, child.name if isinstance(child, ast.FunctionDef) else inside)


def _grown_by(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _ADDS:
        return node.args[:1] if node.func.attr == "heappush" else [node.func.value]
    if isinstance(node, ast.AugAssign):
        return [node.target]
    if isinstance(node, ast.Assign):
        read = {ast.unparse(each) for each in ast.walk(node.value) if isinstance(each, ast.Name | ast.Attribute)}
        return [each for each in node.targets if isinstance(each, ast.Subscript) or ast.unparse(each) in read]
    return []


def _is(node: ast.expr, name: str, is_attribute: bool) -> bool:
    while isinstance(node, ast.Subscript):
        node = node.value
    return _name_of(node) == name and (is_attribute or isinstance(node, ast.Name))


def _name_of(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
