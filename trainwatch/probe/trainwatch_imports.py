"""Uses each import of the job's to see which libraries it has loaded, and hooks them. The syntax is Python 3.6's."""

import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

# These modules embed a runtime that handles SIGSEGV as part of its ordinary work.
_HANDLE_FAULTS = ("jnius", "jpype", "jep", "juliacall", "julia", "clr_loader", "wasmtime")
_OF_PYTHONS_START = ("sitecustomize", "usercustomize")  # Nothing is loaded for these, since the job waits.


class _Observer(object):
    """Sits on sys.meta_path, and finds no module."""

    def __init__(self):
        # type: () -> None
        self.has_seen_array_library = False
        self.waiting = None  # type: Any  # These are the rows of the hook table that have not yet been used.
        self.is_hooking = False

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> None
        if name in _OF_PYTHONS_START:
            return
        try:
            if self.waiting is None:
                self.waiting = probe.load("trainwatch_hook_table").rows_for(probe.options)
            if name == "subprocess" and probe.must_lend_to_children:  # multiprocessing imports it too.
                probe.load("trainwatch_children").lend_to_children()
            elif name in _HANDLE_FAULTS and probe.fault_dump_fd is not None:
                probe.load("trainwatch_faults").disable_faulthandler()
            elif name in ("numpy", "torch") and not self.has_seen_array_library:
                self.has_seen_array_library = True
                probe.load("trainwatch_caller").caller.start()
            if type(path) is not list:  # Only a module inside an ordinary package has a list.
                probe.load("trainwatch_packages").note(name)
        except Exception:
            if probe.is_jobs_exception():
                raise
        if self.waiting and not self.is_hooking:  # The file of a hook has imports of its own.
            self.hook_ready_modules()

    find_module = find_spec  # This is the name of the same call in the older import protocol.

    def hook_ready_modules(self):
        # type: () -> None
        for row in [row for row in self.waiting if row[0] in sys.modules]:
            module_name, attribute, file, hook_name = row
            try:
                module = sys.modules.get(module_name)
                if hasattr(module, attribute):
                    self.is_hooking = True
                    hook_into = getattr(probe.load("trainwatch_" + file), hook_name)
                    self.waiting.remove(row)
                    hook_into(module)
            except Exception:
                if probe.is_jobs_exception():
                    raise
            finally:
                self.is_hooking = False

    def invalidate_caches(self):
        # type: () -> None
        pass


observer = _Observer()
