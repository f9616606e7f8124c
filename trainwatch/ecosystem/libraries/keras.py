"""Keras."""

from trainwatch.ecosystem.software import Software

SOFTWARE = Software("keras", packages=("keras",), source_trees=(r"/(keras)/(?:src|engine)/",))
