"""The detector of `loss` incidents."""
