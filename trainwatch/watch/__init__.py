"""Connects the parts: feeds the engine with records from sensors, recordings or logs, and carries out its effects."""
