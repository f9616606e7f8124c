"""Counts the steps of torch's optimizers, also under torch.compile, DeepSpeed and CUDA graphs.

The syntax is that of Python 3.6.
"""

import sys
import weakref

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_listener = probe.load("trainwatch_listener").listener
_counter = probe.load("trainwatch_steps").counter
_nobody = probe.load("trainwatch_steps").nobody
_monotonic = probe.real.monotonic
_reporter = probe.load("trainwatch_state").reporter
_caller = probe.load("trainwatch_caller").caller
_CALLED_IN_COMPILED_STEP = "torch_dynamo_resume_in_wrapper"  # This is how the part of step() after a break is named.
# To register a hook in torch's way would use up one of its numbers, and a pickled module has those of its own hooks.
_HOOK_NUMBER = -1
_GRAPH_CLASSES = {"torch.cuda.graphs": "CUDAGraph", "torch.xpu.graphs": "XPUGraph", "torch.accelerator.graphs": "Graph"}

_is_compiling = None  # type: Any
_frame_converter = {}  # type: Any  # These are the variables of torch._dynamo.convert_frame.

observers = []  # type: Any  # Each is called with the optimizer and the count of steps, and catches its own errors.


def count_steps_of(optimizers):
    # type: (Any) -> None
    """Counts every optimizer step, and answers the watcher after it. `optimizers` is torch.optim.optimizer."""
    if hasattr(optimizers, "_global_optimizer_post_hooks"):
        optimizers._global_optimizer_post_hooks[_HOOK_NUMBER] = _after_step
    elif hasattr(optimizers, "register_optimizer_step_post_hook"):
        optimizers.register_optimizer_step_post_hook(_after_step)
    else:
        _wrap_step(optimizers.Optimizer)


def learn_of_compiler(compiler):
    # type: (Any) -> None
    """`compiler` is torch.compiler, which has this function from torch 2.3 on."""
    global _is_compiling
    _is_compiling = compiler.is_compiling


def _after_step(optimizer, args, kwargs):
    # type: (Any, Any, Any) -> None
    # torch.compile would trace the counting, and break the graph or fail on it.
    if not (_is_compiling and _is_compiling()):
        has_compiled = _frame_converter.get("FRAME_COUNTER")
        count_step(optimizer, has_compiled and sys._getframe(1).f_code.co_name.startswith(_CALLED_IN_COMPILED_STEP))


def count_step(optimizer, only_counts=False):
    # type: (Any, Any) -> None
    try:
        if graphs.capturing() is not None:
            graphs.note(optimizer)
            return
        _counter.count(optimizer, _part_of(optimizer) if "deepspeed" in sys.modules else None)
        if only_counts:  # A heap scan is not safe inside compiled code.
            return
        if _monotonic() >= _listener.next_check_at:
            _caller.end()  # From now on each step is a moment to answer.
            _reporter.note_rate(optimizer)
            _listener.listen()
    except Exception:
        if probe.is_jobs_exception():
            raise
    if not only_counts:
        for observe in observers:
            observe(optimizer, _counter.rounds)


def _part_of(optimizer):
    # type: (Any) -> Any
    """Tells apart the calls of one step of DeepSpeed's ZeRO, which shows the optimizer one group at a time."""
    for group in object.__getattribute__(optimizer, "__dict__").get("param_groups", ()):
        if group["params"]:
            return id(group["params"][0])
    return None


def count_compiled_steps(convert_frame):
    # type: (Any) -> None
    """Lets the hook run in a compiled step, without a change to any graph.

    torch's optimizers break the graph at the end of step(). What follows only calls the hooks, and torch.compile
    replaces it with code that does nothing. That piece is kept as it was written, unless it has a graph.
    """
    global _frame_converter
    _frame_converter = vars(convert_frame)
    types = sys.modules["torch._dynamo.types"]
    skip = types.FrameAction.SKIP
    # This applies when the hook is called. Where it is inlined into a graph, it still does nothing.
    sys.modules["torch._C._dynamo.eval_frame"].set_code_exec_strategy(
        _after_step.__code__, types.FrameExecStrategy(skip, skip)
    )

    def keep_end_of_step(code, new_code):
        # type: (Any, Any) -> Any
        if not (code.co_name.startswith(_CALLED_IN_COMPILED_STEP) and code.co_filename.endswith("/optim/optimizer.py")):
            return None
        does_more = any(name.startswith(("__compiled_fn", "__resume_at")) for name in new_code.co_names)
        return None if does_more else code.replace()

    convert_frame._bytecode_hooks[_HOOK_NUMBER] = keep_end_of_step


class _CudaGraphs(object):
    """Counts the replays of each CUDA graph that has an optimizer's step in it. A replay runs no Python."""

    def __init__(self):
        # type: () -> None
        self.capturing = _nobody  # type: Any
        self.optimizers_by_graph = weakref.WeakKeyDictionary()  # type: Any
        self.classes_to_hook = []  # type: Any

    def begin_capture(self, graph):
        # type: (Any) -> None
        self.capturing = weakref.ref(graph)
        self.optimizers_by_graph.pop(graph, None)

    def end_capture(self, graph):
        # type: (Any) -> None
        self.capturing = _nobody

    def note(self, optimizer):
        # type: (Any) -> None
        self.optimizers_by_graph.setdefault(self.capturing(), []).append(weakref.ref(optimizer))
        while self.classes_to_hook:  # Most jobs that replay graphs have no optimizer in them, and are left alone.
            probe.load("trainwatch_hooks").before(self.classes_to_hook.pop(), "replay", self.count_replay)

    def count_replay(self, graph):
        # type: (Any) -> None
        if graph in self.optimizers_by_graph:
            _counter.count_ahead(self.optimizers_by_graph[graph])
            _listener.listen()


graphs = _CudaGraphs()


def count_replayed_steps(module):
    # type: (Any) -> None
    """`module` is one of those in `_GRAPH_CLASSES`."""
    graph_class = getattr(module, _GRAPH_CLASSES[module.__name__])
    graphs.classes_to_hook.append(graph_class)
    hooks = probe.load("trainwatch_hooks")
    hooks.before(graph_class, "capture_end", graphs.end_capture)
    hooks.before(graph_class, "capture_begin", graphs.begin_capture)


def _wrap_step(base):
    # type: (Any) -> None
    """Wraps step() in each optimizer class as it is defined, since torch before 2.0 has no hooks."""
    import functools

    def wrap(cls):
        # type: (Any) -> None
        step = cls.__dict__.get("step")
        is_plain_function = type(step) is type(wrap)
        if is_plain_function:

            @functools.wraps(step)
            def counted(*args, **kwargs):
                # type: (*Any, **Any) -> Any
                result = step(*args, **kwargs)
                count_step(args[0])
                return result

            cls.step = counted

    def on_subclass(cls, **options):
        # type: (Any, **Any) -> None
        super(base, cls).__init_subclass__(**options)
        wrap(cls)

    for subclass in base.__subclasses__():
        wrap(subclass)
    base.__init_subclass__ = classmethod(on_subclass)  # type: ignore[arg-type,unused-ignore]
