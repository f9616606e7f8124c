"""Weights & Biases."""

from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software("wandb", frames={Tag.HOUSEKEEPING: (r"/wandb/",)}, sidecars=(r"wandb[ -](?:service|core)",))
