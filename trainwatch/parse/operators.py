"""The operator in a native stack."""

import re
from collections.abc import Sequence

from trainwatch.model.stacks import Frame

REGULAR_EXPRESSION = "the regular expression engine"

_TORCH = re.compile(r"at::_ops::(\w+?)::|at::native::(?:\w+::)*([a-z]\w+)")
_TENSORFLOW = re.compile(r"tensorflow::(\w+Op)\b")
_ONEDNN = re.compile(r"dnnl::impl::.*?((?:de)?convolution|inner_product|matmul|pooling|softmax|rnn|gemm)")
_PLUMBING = re.compile(r"^(?:0x|_?Py|_*libc|_start|clone|start_thread|thread_|method_|cfunction|dispatcher_)|^\W")


def operator_in(frames: Sequence[Frame]) -> str | None:
    """The outermost one below the last Python frame: that is the call that the user would know."""
    below = list(frames[max((i + 1 for i, frame in enumerate(frames) if not frame.native), default=0) :])
    for frame in below:
        if match := _TORCH.search(frame.function):
            return f"aten::{(match[1] or match[2]).removesuffix('_symint')}"
        if match := _TENSORFLOW.search(frame.function):
            return match[1]
        if frame.function.startswith("sre_"):
            return REGULAR_EXPRESSION
    # Unwinding often stops in oneDNN, before it has reached torch's own operator.
    if match := next(filter(None, (_ONEDNN.search(frame.function) for frame in below)), None):
        return f"oneDNN's {match[1]}"
    named = [frame for frame in below if not _PLUMBING.search(frame.function)]
    if not named or any("torch" in frame.file for frame in named):
        return None  # unwinding stopped short
    return f"{named[-1].function.partition('(')[0].partition('<')[0]} in {named[-1].file.rpartition('/')[2]}"
