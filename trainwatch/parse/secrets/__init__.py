"""Where the secrets in a text are. Each file finds one sort, and `parse/redact.py` hides what they find."""
