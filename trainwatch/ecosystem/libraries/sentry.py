"""Sentry's client for error reports."""

from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software("sentry", frames={Tag.HOUSEKEEPING: (r"/sentry_sdk/",)})
