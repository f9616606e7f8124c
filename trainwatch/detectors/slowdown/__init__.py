"""The detector of `slowdown` incidents. `rule` finds a slowdown, `causes` diagnoses it, and `explain` writes it up."""
