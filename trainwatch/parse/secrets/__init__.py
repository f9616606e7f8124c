"""Finds the secrets in a text. Each module finds one kind, and `parse/redact.py` hides what they find."""
