"""Finds the names of hosts and users in what other software prints."""

import re

from trainwatch.ecosystem.catalog import all_software


def hosts_in(text: str) -> list[str]:
    """Returns the hosts that a text mentions, without public websites."""
    patterns = (pattern for software in all_software() for pattern in software.host_mentions)
    websites = tuple(f".{domain}" for software in all_software() for domain in software.websites)
    return [host for pattern in patterns for host in re.findall(pattern, text) if not f".{host}".endswith(websites)]


def users_in(text: str) -> list[str]:
    """Returns the users that a text mentions."""
    patterns = (pattern for software in all_software() for pattern in software.user_mentions)
    return [user for pattern in patterns for user in re.findall(pattern, text)]
