"""Hugging Face Transformers."""

from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software(
    "transformers",
    packages=("transformers",),
    source_trees=(r"/src/(transformers)/",),
    frames={Tag.SAVING: (r":save_pretrained$",)},
    websites=("huggingface.co",),
)
