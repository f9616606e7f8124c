"""Lists in the table what the job imports, and from which folders. sensors/loaded_packages.py finds the packages.

It runs inside the job's imports, where an import of its own could load a module twice. All of the job's processes
share one list, so a name is written once. The syntax is that of Python 3.6.
"""

import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    from trainwatch.probe import trainwatch_layout as layout

    probe = None  # type: Any

_STANDARD_MODULES = getattr(sys, "stdlib_module_names", ())
_KEY_MODULUS = (1 << 31) - 1  # Unlike hash(), a remainder is the same in every process.
_MAX_LINES = 600  # This is twice what a job on several frameworks writes, and bounds the time that it takes.

_lines = {}  # type: Any  # The keys are the lines.


def note(name):
    # type: (str) -> None
    """Takes the name of a module at the top level, or in a namespace such as `google`, for which Python will search."""
    if name in _STANDARD_MODULES or name.startswith("_"):
        return
    # A library that only asks whether a package is installed comes by another way: importlib.util.find_spec().
    caller = sys._getframe(2).f_back
    if caller is None or caller.f_code.co_name != "_find_and_load_unlocked":
        return
    folders = "\t".join([folder for folder in sys.path if type(folder) is str]).encode("utf-8", "surrogateescape")
    key = int.from_bytes(folders, "little") % _KEY_MODULUS
    lines = (b"%d=%s" % (key, folders), b"%d:%s" % (key, name.encode("ascii", "replace")))
    # A job may try to import a missing package at every step.
    if lines[1] not in _lines and len(_lines) < _MAX_LINES:
        _lines.update(dict.fromkeys(lines))
        _write()


def _write():
    # type: () -> None
    """Appends all of this process's lines that are missing, since another process may have written over one."""
    table = probe.open_table()
    try:
        listed = probe.real.pread(table, layout.PACKAGES_BYTES, layout.PACKAGES_AT).partition(b"\0")[0]
        known = set(listed.split(b"\n"))
        text = b"".join([b"\n" + line + b"\n" for line in _lines if line not in known])
        if text and len(listed) + len(text) <= layout.PACKAGES_BYTES:
            probe.real.pwrite(table, text, layout.PACKAGES_AT + len(listed))
    finally:
        probe.real.close(table)
