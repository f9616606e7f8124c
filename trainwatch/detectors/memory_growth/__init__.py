"""The detector of `memory_growth` incidents."""
