"""What the text of a loop says about how it ends."""

import ast
import re
from collections.abc import Iterable, Iterator

from trainwatch.model.stacks import Loop

LOOPS = (ast.For, ast.AsyncFor, ast.While)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)

_ENDLESS = {"count", "cycle", "repeat"}
_CLOCKS = {"time", "monotonic", "perf_counter", "now", "utcnow"}
_TAKES = {"next", "recv", "read", "readline", "readinto", "pop", "popleft", "get_nowait", "fetchone", "fetchmany"}
_ASKS_IF_DONE = {"poll", "is_alive", "ready", "done", "running", "exitcode", "returncode", "empty", "qsize", "is_set"}
_ATTEMPT = re.compile(r"attempt|retr[yi]|tries|^try|trial_count|fail|waited|polls?$")


def describe_loop(node: ast.For | ast.AsyncFor | ast.While, header: str) -> Loop:
    body = list(within([*([node.test] if isinstance(node, ast.While) else []), *node.body]))
    own = list(within([*([node.test] if isinstance(node, ast.While) else []), *node.body], LOOPS + COMPREHENSIONS))
    exits: list[ast.AST] = [each for each in body if isinstance(each, ast.Return | ast.Raise)]
    exits += [each for each in own if isinstance(each, ast.Break)]
    exits += [each for each in body if called(each) in ("exit", "_exit")]
    tests = [each.test for each in body if isinstance(each, ast.If) and any(leave in exits for leave in within([each]))]
    catches = any(isinstance(each, ast.Try) and any(leave in exits for leave in within([each])) for each in own)
    inner = {name for each in body if isinstance(each, LOOPS + COMPREHENSIONS) for name in _stored(within([each]))}
    assigned = tuple(sorted(_stored(own) - inner))
    first, last = node.lineno, node.body[-1].end_lineno or node.lineno
    watches = any(isinstance(each, ast.Attribute) and each.attr in _ASKS_IF_DONE for each in body)
    trains = any(called(each) == "backward" for each in own)
    targets: list[str] = []
    if any(isinstance(each, ast.Expr) and isinstance(each.value, ast.Yield) for each in node.body):
        # Every turn hands over an item, so it goes on only while its consumer does.
        items = tuple(each.id for each in within([getattr(node, "target", ast.Pass())]) if isinstance(each, ast.Name))
        return Loop(first, last, header, counters=items, assigned=assigned)
    if isinstance(node, ast.While):
        endless = isinstance(node.test, ast.Constant)
        tests += [] if endless else [node.test]
    else:
        targets = [each.id for each in ast.walk(node.target) if isinstance(each, ast.Name)]
        source = called(node.iter)
        endless = source in _ENDLESS and not (source == "repeat" and len(getattr(node.iter, "args", ())) > 1)
        counted_retry = source == "range" and bool(exits) and _is_retry(targets, body, catches)
        if not (endless or counted_retry):
            ordered = source in ("range", "trange", "enumerate")
            return Loop(first, last, header, counters=tuple(targets), assigned=assigned, ordered=ordered, trains=trains)
    tested = {ast.unparse(each) for each in within(tests) if isinstance(each, ast.Name | ast.Attribute)}
    changed = _stored(body) | set(targets) | _grown(body)
    by_clock = any(called(each) in _CLOCKS for each in within(tests))
    return Loop(
        first,
        last,
        header,
        open_ended=True,
        counters=tuple(sorted(name for name in tested & changed if not _ATTEMPT.search(name.lower()))),
        assigned=(*assigned, *targets),
        changes=tuple(sorted(changed | _changed_in_place(body))),
        taken=tuple(sorted(_taken(own))),
        bounded=by_clock or bool(tested & _always_changed(node.body, targets)) or bool(targets and not endless),
        has_exit=bool(exits) or not endless,
        retries=catches or any(_ATTEMPT.search(name.lower()) for name in changed) or bool(targets and not endless),
        watches=watches,
        trains=trains,
    )


def within(nodes: Iterable[ast.AST], skipping: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    """The nodes and all below them that runs in the same frame."""
    for node in nodes:
        if not isinstance(node, SCOPES + skipping):
            yield node
            yield from within(ast.iter_child_nodes(node), skipping)


def called(node: ast.AST) -> str | None:
    if not isinstance(node, ast.Call):
        return None
    return node.func.attr if isinstance(node.func, ast.Attribute) else getattr(node.func, "id", None)


def takes_from_queue(node: ast.AST) -> bool:
    """A dict's get() has a key."""
    return called(node) == "get" and isinstance(node, ast.Call) and not node.args


def _is_retry(targets: list[str], body: list[ast.AST], catches: bool) -> bool:
    if any(_ATTEMPT.search(name.lower()) for name in targets):
        return True
    # A name such as `shard` says that the turns are pieces of work.
    used = any(len(name) > 1 for name in targets) or any(getattr(each, "id", None) in targets for each in body)
    return not used and (catches or len(body) < 40) and any(called(each) == "sleep" for each in body)


def _stored(nodes: Iterable[ast.AST]) -> set[str]:
    return {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}


def _grown(nodes: Iterable[ast.AST]) -> set[str]:
    """Containers that grow or shrink."""
    return {
        ast.unparse(each.func.value)
        for each in nodes
        if isinstance(each, ast.Call)
        and isinstance(each.func, ast.Attribute)
        and each.func.attr in ("append", "extend", "add", "pop", "popleft", "remove")
    }


def _changed_in_place(nodes: Iterable[ast.AST]) -> set[str]:
    parts = [each.value for each in nodes if isinstance(each, ast.Subscript | ast.Attribute)]
    return {each.id for each in parts if isinstance(each, ast.Name)}


def _always_changed(statements: list[ast.stmt], targets: list[str]) -> set[str]:
    changed = set(targets)
    for statement in statements:
        if any(isinstance(each, ast.Continue) for each in within([statement], LOOPS)):
            break
        if isinstance(statement, ast.AugAssign) and isinstance(statement.op, ast.Add | ast.Sub):
            changed.add(ast.unparse(statement.target))
        elif isinstance(statement, ast.Expr | ast.Assign):
            changed |= _grown(within([statement]))
    return changed


def _taken(nodes: list[ast.AST]) -> set[str]:
    return {
        name
        for each in nodes
        if isinstance(each, ast.Assign | ast.NamedExpr)
        and (called(each.value) in _TAKES or takes_from_queue(each.value))
        for name in _stored(within([each]))
    }
