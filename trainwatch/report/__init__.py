"""Incidents as text. Whatever came from the job passes through `plain`."""
