"""Computes digests of the user's files that a command runs, since an edit need not be committed.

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

MAX_FILES = 300  # This bounds the time and the size of the record in a large repository.
SCRIPTS_AND_CONFIGS = (".py", ".yaml", ".yml", ".json", ".toml", ".gin")

# Parsing hundreds of files would take a second of CPU, and fails on the syntax of a newer Python.
_IMPORT = re.compile(
    r"(?:^|[;:])[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*\)|(?:[\w., \t*]|\\\n)+)", re.MULTILINE
)


def named_files(cwd: str, command: Sequence[str]) -> list[str]:
    """Returns the paths of the scripts and configs on a command line."""
    return [os.path.join(cwd, word.rpartition("=")[2]) for word in command[1:] if word.endswith(SCRIPTS_AND_CONFIGS)]


def digests(cwd: str, command: Sequence[str], search_path: Sequence[str], read: Callable[[str], str]) -> dict[str, str]:
    """Returns a digest for each path: first the files on the command line, and then those that the script imports."""
    named = [path for path in named_files(cwd, command) if procfs.is_regular_file(path)]
    beside_scripts = [os.path.dirname(os.path.realpath(path)) for path in named if path.endswith(".py")]
    roots = [folder for folder in dict.fromkeys([*beside_scripts, cwd, *search_path]) if is_users(f"{folder}/a.py")]
    modules = [name for option, name in pairwise(command) if option in ("-m", "--module")]
    waiting = deque([*named, *(file for name in modules for file in _files_of(f"{name}.__main__", roots))])
    by_path: dict[str, str] = {}
    resolved: set[tuple[str, ...]] = set()
    while waiting and len(by_path) < MAX_FILES:
        path = os.path.normpath(waiting.popleft())
        if path in by_path:
            continue
        text = read(path)
        by_path[path] = f"{zlib.crc32(text.encode()):08x}"
        for dots, module in _imports_in(text) if path.endswith(".py") else ():
            where = [os.path.normpath(os.path.join(path, *[".."] * dots))] if dots else roots
            if (module, *where) not in resolved:
                resolved.add((module, *where))
                waiting += _files_of(module, where)
    return by_path


def _imports_in(source: str) -> Iterator[tuple[int, str]]:
    """Yields, for each imported name that may be a module, its number of leading dots and the name."""
    for dots, package, names in _IMPORT.findall(re.sub(r"#.*", "", source)):
        for imported in names.split(","):
            if name := re.search(r"[\w.]+|\*", imported):
                yield len(dots), f"{package}.{name[0]}" if package else name[0]


def _files_of(module: str, roots: Sequence[str]) -> Iterator[str]:
    """Yields the files that importing the module runs. Importing `a.b` runs `a/__init__.py` too."""
    for folder in roots:
        for part in module.split("."):
            folder = os.path.join(folder, part)
            yield from filter(procfs.is_regular_file, [f"{folder}.py", f"{folder}/__init__.py"])
            if not os.path.isdir(folder):
                break
