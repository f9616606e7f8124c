"""The detector of `gpu_idle` incidents."""
