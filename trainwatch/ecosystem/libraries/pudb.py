"""The debugger PuDB."""

from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software("pudb", frames={Tag.DEBUGGER: (r"/pudb/\w+\.py:",)})
