"""Typed settings, the presets, and loading them. The engine imports only `settings`, which does no I/O."""
