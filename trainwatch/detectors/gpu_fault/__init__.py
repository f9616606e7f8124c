"""The detector of `gpu_fault` incidents."""
