"""Hugging Face Datasets."""

from trainwatch.ecosystem import signatures
from trainwatch.ecosystem.software import Software

SOFTWARE = Software(
    "datasets",
    packages=("datasets",),
    source_trees=(r"/src/(datasets)/",),
    errors={r"Not enough (?:free )?disk space": signatures.DISK_FULL},
)
