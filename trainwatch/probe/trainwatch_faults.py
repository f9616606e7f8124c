"""Turns faulthandler off without taking SIGSEGV from a runtime, such as the JVM, that has since put its own handler on.

faulthandler.disable() puts back what it found at its start, which is the default action. The syntax is that of
Python 3.6.
"""

import _signal  # type: ignore[import-not-found,unused-ignore]
import ctypes
import faulthandler
from functools import partial

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_SIGACTION_BYTES = 256  # This is more than struct sigaction takes on any Linux.
_FAULTS = (_signal.SIGSEGV, _signal.SIGBUS, _signal.SIGILL, _signal.SIGFPE)
_sigaction = ctypes.PyDLL(None).sigaction  # type: ignore[arg-type,unused-ignore]


def disable_if_replaced():
    # type: () -> None
    """Turns faulthandler off only if a runtime needs that. Left on, it can report a crash during shutdown."""
    if _foreign_actions():
        disable_faulthandler()


def disable_faulthandler():
    # type: () -> None
    """Turns faulthandler off, and at once puts back the handlers that a runtime had installed."""
    probe.fault_dump_fd = None
    calls = [partial(faulthandler.disable)]
    calls += [partial(_sigaction, number, action, None) for number, action in _foreign_actions()]
    # No bytecode runs between these calls, so the runtime is without its handler for about a microsecond.
    list(map(partial.__call__, calls))


def _foreign_actions():
    # type: () -> Any
    """Returns the number and the sigaction of each fault signal whose handler is not faulthandler's.

    SIGABRT shows which handler that is, because a runtime leaves it alone. A crash reporter takes that too, and the
    job can do without one.
    """
    ours = _handler_address(_action(_signal.SIGABRT))
    actions = [(number, _action(number)) for number in _FAULTS]
    return [(number, action) for number, action in actions if _handler_address(action) != ours]


def _action(number):
    # type: (int) -> Any
    action = ctypes.create_string_buffer(_SIGACTION_BYTES)
    _sigaction(number, None, action)
    return action


def _handler_address(action):
    # type: (Any) -> Any
    """Returns the first field of a struct sigaction."""
    return ctypes.c_void_p.from_buffer(action).value
