"""What a source file says about one of its lines."""

import ast
import re
import warnings
from collections.abc import Callable, Iterator, Sequence

from trainwatch.model.stacks import Code, Loop
from trainwatch.parse.loops import COMPREHENSIONS, LOOPS, SCOPES, called, describe_loop, takes_from_queue, within
from trainwatch.parse.secrets.literals import quotable

MAX_TEXT_CHARS = 160
MAX_PARSED_LINES = 3000  # a tree takes about 2 kB a line

_INDENT = "    "
_USES = {
    **dict.fromkeys(["put", "put_nowait", "send", "send_bytes"], "put"),
    **dict.fromkeys(["get_nowait", "task_done", "recv"], "get"),
    **dict.fromkeys(["set", "notify", "notify_all", "release", "set_result"], "set"),
}
_IS_ONE_RANK = re.compile(
    r"[\w.]*rank(?:\(\))? == (?:\d+|[A-Z_]+)|not [\w.]*rank(?:\(\))?|[\w.]*rank in [\[({]-1, 0.|"
    r"[\w.]*(?:is_(?:local_|global_|world_)?(?:main|master|chief|zero|process_zero|rank_zero)\w*|master_process)(?:\(\w*\))?"
)


def line_of(lines: Sequence[str], number: int, clean: Callable[[str], str]) -> str:
    return "".join(lines_of(lines, number, number, clean)).strip()[:MAX_TEXT_CHARS] if number >= 1 else ""


def lines_of(lines: Sequence[str], first: int, last: int, clean: Callable[[str], str]) -> list[str]:
    """As they may be stored. `clean` gets each as a traceback shows it, indented, which is how it knows code."""
    return [clean(_INDENT + each.rstrip()).removeprefix(_INDENT) for each in quotable(lines, first, last)]


def describe_line(lines: Sequence[str], number: int, function: str, clean: Callable[[str], str] = str) -> Code | None:
    """`clean` is applied to all text that is quoted. None where the source cannot be parsed or does not fit."""
    if not 1 <= number <= len(lines):
        return None

    def quote(line: int) -> str:
        return line_of(lines, line, clean)

    def quote_part(code: str) -> str:
        return line_of([code], 1, clean)

    if function.startswith("<") and function != "<module>":
        return Code(quote(number), () if function == "<lambda>" else (Loop(0, 0, "a comprehension"),))
    scope = _scope(lines, number, function)
    if scope is None:
        return None
    nodes = list(within(scope))
    around = [each for each in nodes if _spans(each, number)]
    loops = tuple(
        describe_loop(each, quote(each.lineno))
        if isinstance(each, LOOPS)
        else Loop(each.lineno, each.end_lineno or each.lineno, quote(each.lineno))
        for each in around
        if isinstance(each, COMPREHENSIONS) or (isinstance(each, LOOPS) and number <= (each.body[-1].end_lineno or 0))
    )
    innermost = max((i for i, each in enumerate(around) if isinstance(each, LOOPS)), default=-1)
    uses = {"get" if takes_from_queue(each) else _USES.get(called(each) or "") for each in nodes if _is_method(each)}
    starts_it = re.compile(rf"target\s*=\s*[\w.]*\b{re.escape(function)}\b.*daemon\s*=\s*True")
    holds, wants = _locks(nodes, around, number)
    return Code(
        text=quote(number),
        loops=loops,
        conditional=any(isinstance(each, ast.If | ast.ExceptHandler) for each in around[innermost + 1 :]),
        guard=next((quote_part(each) for each in _rank_guards(around, number)), ""),
        holds=tuple(map(quote_part, holds)),
        wants=wants and quote_part(wants),
        uses=tuple(sorted(filter(None, uses))),
        daemon=any("daemon" in line and starts_it.search(line) for line in lines),
    )


def _scope(lines: Sequence[str], number: int, function: str) -> list[ast.stmt] | None:
    """The statements of the function. Only that is parsed where possible: a library's file can be huge."""
    for text in filter(
        None, [_function_text(lines, number, function), lines if len(lines) <= MAX_PARSED_LINES else None]
    ):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse("\n".join(text))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
        if function == "<module>":
            return tree.body
        for node in reversed(list(ast.walk(tree))):
            if isinstance(node, SCOPES) and not isinstance(node, ast.Lambda) and node.name == function:
                first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
                if first <= number <= (node.end_lineno or 0):
                    return node.body
    return None


def _function_text(lines: Sequence[str], number: int, function: str) -> list[str] | None:
    """With blank lines in front, so that the line numbers stay."""
    definition = re.compile(rf"(\s*)(?:async\s+)?def\s+{re.escape(function)}\b")
    for start in reversed(range(number)):
        if match := definition.match(lines[start]):
            indent = len(match[1])
            ends = re.compile(rf"\s{{0,{indent}}}[^\s#)\]]")
            end = next((i for i in range(number, len(lines)) if ends.match(lines[i])), len(lines))
            return [*(["if 1:"] + [""] * (start - 1) if indent else [""] * start), *lines[start:end]]
    return None


def _rank_guards(around: list[ast.AST], number: int) -> Iterator[str]:
    for node in around:
        if isinstance(node, ast.If) and node.body[0].lineno <= number <= (node.body[-1].end_lineno or 0):
            is_conjunction = isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And)
            clauses = node.test.values if isinstance(node.test, ast.BoolOp) and is_conjunction else [node.test]
            if not node.orelse and any(_IS_ONE_RANK.fullmatch(ast.unparse(each)) for each in clauses):
                yield f"if {ast.unparse(node.test)}"


def _locks(nodes: list[ast.AST], around: list[ast.AST], number: int) -> tuple[list[str], str | None]:
    holds: list[str] = []
    wants = None
    for node in around:
        if isinstance(node, ast.With):
            names = [ast.unparse(each.context_expr) for each in node.items if _may_be_lock(each.context_expr)]
            if number < node.body[0].lineno or node.lineno == node.end_lineno:
                holds, wants = holds + names[:-1], names[-1] if names else wants
            else:
                holds += names
    for node in nodes:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.lineno <= number:
            if node.func.attr not in ("acquire", "release"):
                continue
            name = ast.unparse(node.func.value)
            if node.func.attr == "release":
                holds = [each for each in holds if each != name]
            elif _spans(node, number):
                wants = name
            else:
                holds.append(name)
    return holds, wants


def _may_be_lock(node: ast.expr) -> bool:
    return "lock" in (called(node) or "").lower() if isinstance(node, ast.Call) else True


def _is_method(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)


def _spans(node: ast.AST, number: int) -> bool:
    return bool(getattr(node, "lineno", number + 1) <= number <= getattr(node, "end_lineno", 0))
