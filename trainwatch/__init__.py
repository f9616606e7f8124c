"""Watches a training job and names the cause when it stalls."""

__version__ = "0.2.0"
