"""Megatron Core."""

from trainwatch.ecosystem.software import Software

SOFTWARE = Software("megatron", packages=("megatron_core",))
