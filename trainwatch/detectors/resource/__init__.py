"""The detector of `resource` incidents."""
