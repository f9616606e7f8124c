"""Adds what faulthandler's dump lacks: the source of each line, and the package that the line lies in or calls."""

import os
import re
import sys
from collections.abc import Callable, Sequence

from trainwatch.model.records import CrashLine, CrashLines
from trainwatch.parse.user_code import is_users, package_of
from trainwatch.sensors import procfs
from trainwatch.sensors.files import read_text_file
from trainwatch.sensors.packages import InstalledPackages

# These bound the work and the size of the record, when many ranks crash at once or a line is generated code.
MAX_CRASH_LINES = 200
MAX_CHARS_SEARCHED = 2000
MAX_CHARS_RECORDED = 160

_DUMPED_FRAME = re.compile(r'File "(.+)", line (\d{1,9}) in ')


def crash_lines_in(
    output: Sequence[str], packages: InstalledPackages, clean: Callable[[str], str]
) -> CrashLines | None:
    """Describes the faulthandler frames among these lines of output. Returns None if there are none."""
    places = dict.fromkeys((frame[1], int(frame[2])) for line in output if (frame := _DUMPED_FRAME.search(line)))
    described = [_describe(file, line, packages, clean) for file, line in list(places)[:MAX_CRASH_LINES]]
    return CrashLines(described) if described else None


def _describe(file: str, line: int, packages: InstalledPackages, clean: Callable[[str], str]) -> CrashLine:
    path = os.path.join(packages.cwd, file)
    package = package_of(file)
    text = ""
    if is_users(file) and procfs.is_regular_file(path):
        source = read_text_file(path)
        text = "".join(source.split("\n")[line - 1 : line]).strip()[:MAX_CHARS_SEARCHED]
        package = _package_called(source, text)
    version = packages.version_of(package, near=path) if package else None
    return CrashLine(file, line, clean(text)[:MAX_CHARS_RECORDED], package, version)


def _package_called(source: str, text: str) -> str | None:
    """Returns the first third-party package that the line `text` calls, going by the imports in `source`."""
    for name in re.findall(r"(?<![\w.])(\w+)[\w.]*\(", text):
        imported = re.search(
            rf"^\s*(?:from (\w+)[\w.]* import .*\b{name}\b|import (\w+)[\w.]* as {name}\b|import .*\b({name})\b)",
            source,
            re.M,
        )
        if imported and (package := next(filter(None, imported.groups()))) not in sys.stdlib_module_names:
            return package
    return None
