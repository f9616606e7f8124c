"""Programs that run a command on other machines."""

from trainwatch.ecosystem.software import Software

SOFTWARE = Software(
    "ssh",
    clients=dict.fromkeys(["ssh", "pdsh", "mosh"], "on the other machine: {0} HOST trainwatch run -- COMMAND"),
    # pdsh prints the host's name. Much else looks like that, so it counts only in front of torch's own prefix.
    # A number in that place is Slurm's label.
    line_prefixes=(r"(?!\d{1,5}: )[\w.-]{1,60}: (?=\[rank\d)",),
)
