"""The command line library Click."""

from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software("click", frames={Tag.PROMPT: (r"/termui\.py:",)}, refusals=(r"^Error: ",))
