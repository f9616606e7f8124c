"""Hugging Face Accelerate."""

from trainwatch.ecosystem.software import Software

SOFTWARE = Software(
    "accelerate",
    packages=("accelerate",),
    source_trees=(r"/src/(accelerate)/",),
    launchers=("accelerate", "accelerate-launch", "accelerate.commands.launch"),
)
