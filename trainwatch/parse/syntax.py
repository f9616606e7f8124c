"""Small questions about Python's syntax tree that the readers of loops and of lines share."""

import ast
import warnings
from collections.abc import Iterable, Iterator, Sequence

LOOPS = (ast.For, ast.AsyncFor, ast.While)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def parsed(lines: Sequence[str]) -> ast.Module | None:
    """Returns the tree, or None if this Python cannot parse the lines."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse("\n".join(lines))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def within(nodes: Iterable[ast.AST], skipping: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    """Yields the nodes and everything below them, except nested functions and classes, and the types in `skipping`."""
    for node in nodes:
        if not isinstance(node, SCOPES + skipping):
            yield node
            yield from within(ast.iter_child_nodes(node), skipping)


def lines_of(statements: Iterable[ast.stmt]) -> frozenset[int]:
    """Returns the numbers of all the lines that the statements take."""
    return frozenset(line for node in statements for line in range(node.lineno, (node.end_lineno or node.lineno) + 1))


def called(node: ast.AST) -> str | None:
    """Returns the name of the function or method if the node is a call."""
    if not isinstance(node, ast.Call):
        return None
    return node.func.attr if isinstance(node.func, ast.Attribute) else getattr(node.func, "id", None)


def method_call(node: ast.AST) -> ast.Attribute | None:
    """Returns the `receiver.method` part if the node calls a method."""
    return node.func if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else None


def takes_from_queue(node: ast.AST) -> bool:
    """Decides whether the node calls a queue's get(). A dict's get() would have a key."""
    return called(node) == "get" and isinstance(node, ast.Call) and not node.args
