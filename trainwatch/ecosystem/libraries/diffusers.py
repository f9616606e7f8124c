"""Hugging Face Diffusers."""

from trainwatch.ecosystem.software import Software

SOFTWARE = Software("diffusers", source_trees=(r"/src/(diffusers)/",))
