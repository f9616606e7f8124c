"""Measures the overhead of trainwatch and of similar tools. scripts/bench runs it; see docs/benchmarks.md."""
