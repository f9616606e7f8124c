"""Reads from a command line the names by which its user knows the job."""

from collections.abc import Sequence

from trainwatch.ecosystem.processes import is_launcher
from trainwatch.parse.commands import program, script

SCRIPT_SUFFIXES = (".py", ".ipynb", ".sh")
_MODULE_OPTIONS = ("-m", "--module")
_MAX_SCRIPT_CHARS = 500


def scripts_in(command: Sequence[str]) -> list[str]:
    """Returns the scripts as the command gives them, with the one that trains first.

    For `torchrun --nproc-per-node 2 src/train.py configs/a.py` these are src/train.py and torchrun.
    """
    outer = script(command)
    own = next((word for word in command if word.rpartition("/")[2] == outer), outer)
    runs_it_itself = outer != program(command) and not is_launcher(outer) and outer.endswith(".py")
    inner = [] if runs_it_itself else _first_script_among(command[1:])
    return [word[:_MAX_SCRIPT_CHARS] for word in dict.fromkeys([*inner, own]) if word]


def _first_script_among(words: Sequence[str]) -> list[str]:
    """Returns the first Python script or module that is no launcher. Any later one is an argument of that."""
    for before, word in zip(["", *words], words, strict=False):
        is_module = before in _MODULE_OPTIONS and word.replace(".", "_").isidentifier() and not is_launcher(word)
        is_file = word.endswith((".py", ".ipynb")) and not word.startswith("-") and " " not in word.strip()
        if is_module or is_file:
            return [word]
    return []
