"""Digests of the user's files that a command runs, since an edit need not be committed.

They are found by reading `import` statements, because nothing of the job's is run. A file that is loaded by a computed
name is missed, so whoever compares two runs must speak only of the files that are listed.
"""

import os
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from trainwatch.parse.user_code import is_users
from trainwatch.sensors import procfs

MAX_FILES = 300
SCRIPTS_AND_CONFIGS = (".py", ".yaml", ".yml", ".json", ".toml", ".gin")

# Parsing hundreds of files would take a second of CPU, and fails on the syntax of a newer Python.
_IMPORT = re.compile(
    r"(?:^|[;:])[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*\)|(?:[\w., \t*]|\\\n)+)", re.MULTILINE
)


def named_files(cwd: str, command: Sequence[str]) -> list[str]:
    return [os.path.join(cwd, each.rpartition("=")[2]) for each in command[1:] if each.endswith(SCRIPTS_AND_CONFIGS)]


def digests(cwd: str, command: Sequence[str], search_path: Sequence[str], read: Callable[[str], str]) -> dict[str, str]:
    """By path: the script and the configs on the command line first, and then what the script imports."""
    named = [each for each in named_files(cwd, command) if procfs.is_regular_file(each)]
    beside_scripts = [os.path.dirname(os.path.realpath(each)) for each in named if each.endswith(".py")]
    roots = [each for each in dict.fromkeys([*beside_scripts, cwd, *search_path]) if is_users(f"{each}/a.py")]
    modules = [name for option, name in pairwise(command) if option in ("-m", "--module")]
    waiting = deque([*named, *(file for name in modules for file in _files_of(f"{name}.__main__", roots))])
    found: dict[str, str] = {}
    resolved: set[tuple[str, ...]] = set()
    while waiting and len(found) < MAX_FILES:
        path = os.path.normpath(waiting.popleft())
        if path in found:
            continue
        text = read(path)
        found[path] = f"{zlib.crc32(text.encode()):08x}"
        for dots, module in _imports_in(text) if path.endswith(".py") else ():
            where = [os.path.normpath(os.path.join(path, *[".."] * dots))] if dots else roots
            if (module, *where) not in resolved:
                resolved.add((module, *where))
                waiting += _files_of(module, where)
    return found


def _imports_in(source: str) -> Iterator[tuple[int, str]]:
    """The number of leading dots, and a name that may be a module's."""
    for dots, package, names in _IMPORT.findall(re.sub(r"#.*", "", source)):
        for each in names.split(","):
            if name := re.search(r"[\w.]+|\*", each):
                yield len(dots), f"{package}.{name[0]}" if package else name[0]


def _files_of(module: str, roots: Sequence[str]) -> Iterator[str]:
    """Importing `a.b` runs `a/__init__.py` too."""
    for folder in roots:
        for part in module.split("."):
            folder = os.path.join(folder, part)
            yield from filter(procfs.is_regular_file, [f"{folder}.py", f"{folder}/__init__.py"])
            if not os.path.isdir(folder):
                break
