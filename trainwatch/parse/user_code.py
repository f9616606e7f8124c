"""The one definition of "the user's code"."""

import re
from collections.abc import Sequence
from functools import lru_cache

from trainwatch.model.stacks import Frame

_INSTALLED = re.compile(r"/(?:site|dist)-packages/([^/.]+)")
_STANDARD = re.compile(r"/lib(?:64)?/(?:python|pypy)\d[\d.]*t?/|^<frozen |/Lib/(?!site-packages)")
# A framework that was installed from its source tree.
_FRAMEWORK_TREE = re.compile(
    r"/(torch)/(?:nn|autograd|optim|utils|distributed|cuda|multiprocessing|amp|jit|fx|_\w+|serialization\.py|functional\.py)"
    r"(?:/|\.py$|$)|/(tensorflow)/python/|/(jax)/_src/|/src/(transformers|accelerate|diffusers|datasets|lightning)/"
    r"|/(pytorch_lightning|deepspeed)/(?:trainer|loops|runtime|comm|strategies)/|/(keras)/(?:src|engine)/"
)
_GENERATED = re.compile(
    r"^<(?!stdin>|string>|ipython-input)|/torchinductor_|/__autograph_generated|/\.triton/|/bin/[^/.]+$"
    r"|/trainwatch/probe/\w+\.py$"
)


@lru_cache(maxsize=4096)
def is_users(file: str) -> bool:
    return not (package_of(file) or _STANDARD.search(file) or _GENERATED.search(file))


@lru_cache(maxsize=4096)
def is_standard(file: str) -> bool:
    return bool(_STANDARD.search(file)) and not _INSTALLED.search(file)


def package_of(file: str) -> str | None:
    match = _INSTALLED.search(file) or _FRAMEWORK_TREE.search(file)
    return next(filter(None, match.groups())) if match else None


def users_depth(frames: Sequence[Frame]) -> int | None:
    """The index of the innermost frame in the user's code."""
    for depth in reversed(range(len(frames))):
        frame = frames[depth]
        # `<string>` is `python -c` where its source was found; otherwise a library made it with exec().
        if is_users(frame.file) and (frame.file != "<string>" or frame.code):
            return depth
    return None


def place_of(frames: Sequence[Frame]) -> Frame | None:
    """The innermost frame in the user's code, or failing that in an installed package, or failing that in any."""
    depth = users_depth(frames)
    if depth is not None:
        return frames[depth]
    return next((frame for frame in reversed(frames) if not is_standard(frame.file)), frames[-1] if frames else None)


def where(frame: Frame) -> str:
    return f"{frame.file.rpartition('/')[2]}:{frame.line} in {frame.name}"
