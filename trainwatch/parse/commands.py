"""Reads from a command line what a process runs."""

from collections.abc import Sequence

from trainwatch.ecosystem.startup_names import SHELLS

_INTERPRETERS = ("python", "pypy")
_OPTIONS_WITH_VALUE = ("-W", "-X", "-o")
_OPTIONS_WITHOUT_SCRIPT = ("-c", "-")


def program(command: Sequence[str]) -> str:
    """Returns the name of the program, without its folder and without the dash that marks a login shell."""
    return command[0].rpartition("/")[2].lstrip("-") if command else ""


def script(command: Sequence[str]) -> str:
    """Returns the script or module that an interpreter runs. For any other command, it returns the program."""
    return script_path(command).rpartition("/")[2] or program(command)


def script_path(command: Sequence[str]) -> str:
    """Returns the argument that names an interpreter's script or module, or an empty string."""
    name = program(command)
    if not (name.startswith(_INTERPRETERS) or name in SHELLS):
        return ""
    words = iter(command[1:])
    for word in words:
        if word in _OPTIONS_WITHOUT_SCRIPT:
            break
        if word in _OPTIONS_WITH_VALUE:
            next(words, None)
        elif not word.startswith("-"):
            return word
    return ""
