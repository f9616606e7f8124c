"""Decides from its source which kinds of memory the value of an expression can keep alive."""

import ast
from collections.abc import Mapping
from enum import Flag, auto


class MemoryKind(Flag):
    """The kinds of memory that a value can keep alive. A value with none of them is a few plain numbers."""

    NONE = 0
    HOST_BYTES = auto()
    GPU_BYTES = auto()
    GRAPH = auto()  # The autograd graph that produced a tensor.
    ANY = HOST_BYTES | GPU_BYTES | GRAPH


_RETURN_NUMBERS = {"item", "float", "int", "bool", "len", "time", "perf_counter", "monotonic", "numel"}
_RETURN_HOST_DATA = {"numpy", "tolist", "str", "repr", "format"}
_EMPTY_WITHOUT_ARGUMENTS = {"list", "dict", "set", "deque"}


def weight_of(node: ast.expr, names: Mapping[str, ast.expr]) -> MemoryKind:
    """Returns what an expression can keep alive, which is anything if the expression is not understood.

    `names` has the value of each name that is assigned only once.
    """
    match node:
        case ast.Constant():
            return MemoryKind.NONE
        case ast.JoinedStr():
            return MemoryKind.HOST_BYTES
        case ast.Name() if node.id in names:
            return weight_of(names[node.id], {name: value for name, value in names.items() if name != node.id})
        case ast.Tuple() | ast.List() | ast.Set():
            return weight_of_all(node.elts, names)
        case ast.Dict():
            return weight_of_all(node.values, names)
        case ast.BinOp():
            weight = weight_of_all([node.left, node.right], names)
            # `[0] * 10**6` is made of nothing but constants.
            repeats = isinstance(node.op, ast.Mult) and any(map(_is_sequence, (node.left, node.right)))
            return weight | MemoryKind.HOST_BYTES if repeats else weight
        case ast.Call():
            return _weight_of_call(node, names)
    return MemoryKind.ANY


def weight_of_all(nodes: list[ast.expr], names: Mapping[str, ast.expr]) -> MemoryKind:
    weight = MemoryKind.NONE
    for node in nodes:
        weight |= weight_of(node, names)
    return weight


def is_empty_container(node: ast.expr) -> bool:
    if isinstance(node, ast.Call):
        return name_of(node.func) in _EMPTY_WITHOUT_ARGUMENTS and not (node.args or node.keywords)
    return (isinstance(node, ast.List) and not node.elts) or (isinstance(node, ast.Dict) and not node.keys)


def name_of(node: ast.expr) -> str:
    """Returns the last part of a dotted name, or "" for any other expression."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _weight_of_call(call: ast.Call, names: Mapping[str, ast.expr]) -> MemoryKind:
    name = name_of(call.func)
    receiver = call.func.value if isinstance(call.func, ast.Attribute) else None
    if receiver and name in ("float", "int", "bool", "clone"):  # These methods of a tensor return a tensor.
        return weight_of(receiver, names)
    if name in _RETURN_NUMBERS or is_empty_container(call):
        return MemoryKind.NONE
    if name in _RETURN_HOST_DATA:
        return MemoryKind.HOST_BYTES
    if name == "round" and receiver is None:
        return weight_of_all(call.args[:1], names)
    if receiver and name == "detach":
        return weight_of(receiver, names) & ~MemoryKind.GRAPH
    if receiver and name == "cpu":
        return weight_of(receiver, names) & ~MemoryKind.GPU_BYTES
    return MemoryKind.ANY


def _is_sequence(node: ast.expr) -> bool:
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
    return is_text or isinstance(node, ast.List | ast.Tuple)
