"""Robust statistics on bounded series. Nothing here knows what is measured."""
