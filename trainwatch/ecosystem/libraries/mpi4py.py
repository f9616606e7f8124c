"""The Python bindings of MPI."""

from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import LineTag, Tag

SOFTWARE = Software(
    "mpi4py", frames={Tag.COLLECTIVE: (r"/mpi4py/",)}, lines={LineTag.COLLECTIVE_POLL: (r"\.[Tt]est\(\)",)}
)
