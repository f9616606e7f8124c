"""Three ways to learn of a call to a library's method. The syntax is that of Python 3.6."""

import functools
from itertools import starmap

MYPY = False
if MYPY:
    from typing import Any, Callable  # noqa: F401

    probe = None  # type: Any


class _Announced(object):
    """Stands in a class for one of its methods, and hands out the real one."""

    def __init__(self, method, action):
        # type: (Any, Callable[..., Any]) -> None
        functools.update_wrapper(self, method)
        self._method, self._action = method, action

    def __get__(self, instance, owner=None):
        # type: (Any, Any) -> Any
        if instance is not None:
            try:
                self._action(instance)
            except Exception:
                if probe.is_jobs_exception():
                    raise
        return self._method.__get__(instance, owner)

    def __call__(self, *args, **kwargs):
        # type: (*Any, **Any) -> Any
        """Serves a library that takes the method out of the class's dictionary, to wrap it in its turn."""
        return self._method(*args, **kwargs)


def before(cls, name, action):
    # type: (Any, str, Callable[[Any], None]) -> None
    """Calls `action(instance)` when the method is looked up.

    That is over before the call begins, so no stack or traceback shows it. It suits a method that computes or waits.
    """
    earlier = vars(cls).get(name)  # getattr() would go past an earlier hook, to the real method.
    setattr(cls, name, _Announced(earlier if type(earlier) is _Announced else getattr(cls, name), action))


class _Followed(_Announced):
    def __get__(self, instance, owner=None):
        # type: (Any, Any) -> Any
        if instance is None:
            return self._method
        call = starmap(self._method, ((instance,),))
        return map(self._action, (instance,), call).__next__


def on_result(cls, name, action):
    # type: (Any, str, Callable[[Any, Any], Any]) -> None
    """Passes the result of a method with no arguments through `action(instance, result)`, which must not raise.

    Only compiled code stands between the caller and the method, so no stack or traceback shows the hook.
    """
    setattr(cls, name, _Followed(getattr(cls, name), action))


def after(cls, name, action):
    # type: (Any, str, Callable[..., None]) -> None
    """Calls `action(result, instance, ...)` with the arguments of each call that returns.

    The wrapper is on the stack during the call, so it suits only a short method that does not wait.
    """
    method = getattr(cls, name)

    @functools.wraps(method)
    def call_and_act(*args, **kwargs):
        # type: (*Any, **Any) -> Any
        try:
            result = method(*args, **kwargs)
        except BaseException as error:
            # From Python 3.11 on, this takes the wrapper out of the traceback.
            BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)
            raise
        try:
            action(result, *args, **kwargs)
        except Exception:
            if probe.is_jobs_exception():
                raise
        return result

    setattr(cls, name, call_and_act)
