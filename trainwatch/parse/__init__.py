"""Turns text and bytes into facts. Nothing here reads a clock or does I/O."""
