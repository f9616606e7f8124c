"""The safetensors file format."""

from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software("safetensors", frames={Tag.SAVING: (r":save_file$",)})
