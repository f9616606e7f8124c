"""What the kinds `memory_growth` and `resource` share: following a quantity that grows towards a limit."""
