"""The debugger of PyCharm and VS Code."""

from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software("pydevd", frames={Tag.DEBUGGER: (r"/pydevd\.py:_?do_wait_suspend$",)})
