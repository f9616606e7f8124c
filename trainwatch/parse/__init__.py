"""Text and bytes to facts. No clock, no I/O."""
