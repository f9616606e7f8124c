"""Ray."""

from trainwatch.ecosystem import signatures
from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software(
    "ray",
    frames={Tag.REMOTE_WAIT: (r"/ray/(?:_private/)?worker\.py:(?:get|wait)$",)},
    line_prefixes=(r"\(\w[\w.]* pid=\d+[^)]{0,40}\) ",),
    errors={r"killed due to (?:the node running low on memory|memory pressure)": signatures.OOM_KILL},
)
