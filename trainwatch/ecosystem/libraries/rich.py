"""The terminal library Rich."""

from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software("rich", frames={Tag.HOUSEKEEPING: (r"/rich/(?:live|progress)\.py:run$",)})
