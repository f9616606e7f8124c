"""What trainwatch costs, beside its peers. scripts/bench runs it, and docs/benchmarks.md has the figures."""
