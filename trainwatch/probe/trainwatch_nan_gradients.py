"""Watches the few operators whose gradient can be infinite where their result is not, such as sqrt at 0.

Walking a graph costs too much for every step. So it is done now and then, and each step only follows the paths that
were found, to as many of those operators as its time allows. The syntax is that of Python 3.6.
"""

import collections
import functools
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_tensors = probe.load("trainwatch_tensors")
_graph = _tensors.load("trainwatch_nan_graph")
_reader = _tensors.load("trainwatch_late_reads").reader
_torch, _pace = _tensors.torch, _tensors.pace

# These have an infinite gradient at the edge of their domain.
_RISKY = """sqrt pow acos asin acosh atan2 hypot angle std std_mean cdist euclidean_dist pdist linalg_svd linalg_eigh
    linalg_eig ctc_loss""".split()
# These do harm only where their own bad result is dropped, as in the unused branch of where(), so they come second.
_RISKY_IF_MASKED = """log log2 log10 log1p xlogy logit div reciprocal exp expm1 cosh sinh atanh erfinv lgamma
    digamma logsumexp logaddexp linalg_slogdet linalg_inv_ex""".split()
# Every layer of a transformer has these, and they are seldom at fault. They get only time that is left over.
_COMMON = ("softmax", "rsqrt")

_SUMMED = (_torch.float32, _torch.bfloat16, _torch.float16, _torch.float64)
_MAX_NODES = 3000
_FIRST_SURVEYS = 6
_SURVEY_EVERY = 17  # A prime meets each of several losses that take turns.
_SURVEYS_KEPT = 6
# These were measured with cold caches. On a GPU a node takes two kernels and their share of a copy.
_HOP_S, _NODE_S, _LATE_NODE_S = 1e-6, 12e-6, 30e-6
_SHARE = 0.25
# A loss of the job's own making is where such operators mostly are. This many are watched there, whatever they cost.
_FEWEST_WATCHED, _NEAR_THE_LOSS = 3, 40
# Many such faults show at once, so the first steps are watched more widely.
_FIRST_PASSES, _FIRST_PASSES_S = 30, 1e-3

Finding = collections.namedtuple("Finding", "step path value")


def _find_risk(cls):
    # type: (Any) -> Any
    operator = _graph.operator_of_type(cls)
    return next((rank for rank, names in enumerate((_RISKY, _RISKY_IF_MASKED, _COMMON)) if operator in names), None)


_risk_of = functools.lru_cache(maxsize=1024)(_find_risk)  # type: Any


def _is_safe_here(node):
    # type: (Any) -> bool
    """Recognizes a square, and a division by one number, which nearly every graph has."""
    name = type(node).__name__
    if name == "PowBackward0":
        return type(node._saved_exponent) in (int, float) and node._saved_exponent >= 1 and not node._saved_exponent % 1
    if name.startswith("DivBackward") and len(_graph.inputs_of(node)) == 1 and node.next_functions[0][0] is not None:
        divisor = _graph.saved_by(node).get("other")
        return divisor is None or divisor.numel() == 1
    return False


def _sum_of(gradients):
    # type: (Any) -> Any
    """A sum is not finite if any value is not, and is the cheapest way to tell. One in float16 could overflow."""
    total = None
    for gradient in gradients:
        if type(gradient) is _torch.Tensor and gradient.dtype in _SUMMED and gradient.numel():
            values = gradient.detach() if gradient.requires_grad else gradient
            part = values.amax().float() - values.amin() if values.dtype is _torch.float16 else values.sum()
            total = part if total is None else total + part
    return total


class _Watch(object):
    def __init__(self):
        # type: () -> None
        self.finding = None  # type: Any  # This is the first of the latest step that had any.
        self._budget = _tensors.Budget(share=0.02, credit_s=0.03)
        self._surveys = collections.deque(maxlen=_SURVEYS_KEPT)  # type: Any
        self._next_survey = 0  # type: float
        self._plan = {}  # type: Any  # This is a tree. Each part of a path leads to a hook or None, and a tree.
        self._is_plan_wide = False
        self._handles = []  # type: Any
        self._unread = []  # type: Any

    def begin(self, loss, is_late):
        # type: (Any, bool) -> float
        """Puts the hooks on the graph of a backward pass that is about to run. Returns the next pass that it needs."""
        while self._handles:  # A part of the graph may be retained from step to step.
            self._handles.pop().remove()
        if self._unread:
            self.read_late()
        if _pace.passes >= self._next_survey:
            self._next_survey = _pace.passes + (1 if _pace.passes < _FIRST_SURVEYS else _SURVEY_EVERY)
            if self._budget.is_open() or (self._is_plan_wide and _pace.passes > _FIRST_PASSES):
                with self._budget:
                    self._survey(loss.grad_fn)
                    self._make_plan(_LATE_NODE_S if is_late else _NODE_S)
        if self._plan and not _is_autograd_compiled():
            self._hook(((loss.grad_fn, 0),), self._plan)
        return 0 if self._plan else self._next_survey

    def _survey(self, root):
        # type: (Any) -> None
        reached = _graph.walk(root, _MAX_NODES)
        risky = [node for node in reached if _risk_of(type(node)) is not None and not _is_safe_here(node)]
        risky.sort(key=lambda node: _risk_of(type(node)))
        self._surveys.append([_graph.path_to(node, reached) for node in risky[:64] if _graph.operator_of(node)])

    def _make_plan(self, node_s):
        # type: (float) -> None
        self._is_plan_wide = _pace.passes <= _FIRST_PASSES
        left_s = _FIRST_PASSES_S if self._is_plan_wide else _SHARE * _pace.allowance_s
        paths = dict.fromkeys(path for survey in self._surveys for path in survey)
        self._plan, watched = {}, 0
        for path in sorted(paths, key=lambda path: (_risk_of(path[-1][1]), len(path))):
            cost_s = node_s + _HOP_S * (len(path) - self._length_in_plan(path))
            is_owed = watched < _FEWEST_WATCHED and len(path) <= _NEAR_THE_LOSS and _risk_of(path[-1][1]) < 2
            if cost_s > left_s and not is_owed:
                continue
            left_s, watched = left_s - cost_s, watched + 1
            branch = [None, self._plan]  # type: Any
            for part in path:
                branch = branch[1].setdefault(part, [None, {}])
            branch[0] = functools.partial(self._on_gradients, path)

    def _length_in_plan(self, path):
        # type: (Any) -> int
        length, plan = 0, self._plan
        while length < len(path) and path[length] in plan:
            length, plan = length + 1, plan[path[length]][1]
        return length

    def _hook(self, inputs, plan):
        # type: (Any, Any) -> None
        waiting = [(inputs, plan)]
        for inputs, plan in waiting:
            for (number, cls), (hook, further) in plan.items():
                if number < len(inputs) and type(inputs[number][0]) is cls:
                    node = inputs[number][0]
                    if hook:
                        self._handles.append(node.register_hook(hook))
                    if further:
                        waiting.append((node.next_functions, further))

    def _on_gradients(self, path, made, given):
        # type: (Any, Any, Any) -> None
        if not _tensors.guarded(self._compare, path, made, given):
            self._plan, self._next_survey = {}, _tensors.NEVER

    def _compare(self, path, made, given):
        # type: (Any, Any, Any) -> None
        total = _sum_of(made)
        if total is None:
            return
        is_late = _reader.is_late(total)
        if is_late or _graph.name_of_value(total.item()):
            before = _sum_of(given)
            if before is not None and is_late:
                self._unread.append((_pace.step + 1, path, total, before))
            elif before is not None:
                self._judge(_pace.step + 1, path, total.item(), before.item())

    def read_late(self):
        # type: () -> None
        """Asks for the sums of a backward pass in one copy. A model on several GPUs is followed on one of them."""
        unread, self._unread = self._unread, []
        unread = [entry for entry in unread if entry[2].device == entry[3].device == unread[0][2].device]
        places = [entry[:2] for entry in unread]

        def receive(sums):
            # type: (Any) -> None
            for (step, path), made, given in zip(places, sums[::2], sums[1::2]):
                self._judge(step, path, made, given)

        if unread:
            _reader.read(_torch.stack([total for entry in unread for total in entry[2:]]), receive)

    def _judge(self, step, path, made, given):
        # type: (int, Any, float, float) -> None
        value = _graph.name_of_value(made)
        if value and not _graph.name_of_value(given) and not (self.finding and self.finding.step == step):
            self.finding = Finding(step, path, value)
            _tensors.after_step.wake()


def _is_autograd_compiled():
    # type: () -> bool
    """Compiled autograd would trace the hooks."""
    module = sys.modules.get("torch._dynamo.compiled_autograd")
    return module is not None and bool(vars(module).get("compiled_autograd_enabled"))


watch = _Watch()
