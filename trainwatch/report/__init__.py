"""Renders incidents and snapshots as text. All text that came from the job is escaped by `plain` on the way."""
