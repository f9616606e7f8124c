"""Records in, effects out. No clock and no I/O, so a recording gives the same incidents again."""
