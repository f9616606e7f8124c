"""joblib, and its process pool loky."""

from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software(
    "joblib",
    frames={
        Tag.POOL_WAIT: (r"/joblib/parallel\.py:_?retrieve$",),
        Tag.POOL_PROCESS: (r"/process_executor\.py:_process_worker$",),
    },
)
