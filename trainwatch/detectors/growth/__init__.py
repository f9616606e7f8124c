"""Follows a quantity that grows towards a limit, for the kinds `memory_growth` and `resource`."""
