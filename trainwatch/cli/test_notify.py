"""trainwatch test-notify"""

from pathlib import Path

import click

from trainwatch.actions.notify import send, shown
from trainwatch.cli.options import (
    examples,
    load_settings,
    receiver_options,
    require_linux,
    say,
    setting_options,
    with_receivers,
)
from trainwatch.model.errors import TrainwatchError
from trainwatch.model.incident import Incident
from trainwatch.watch import notifier

_TEXT = "This is a test. A verdict would arrive like this."


@click.command(
    "test-notify", epilog=examples("test-notify --notify ntfy://my-topic", "test-notify --exec ./page-me.sh")
)
@setting_options
@receiver_options
def test_notify(
    preset: str | None, config: Path | None, sets: tuple[str, ...], notify: tuple[str, ...], exec: str | None
) -> int:
    """Send a test message to each receiver. Exits 1 if one fails."""
    require_linux()

    settings = with_receivers(load_settings(preset, config, sets), notify, exec)
    if not (settings.notify or settings.exec):
        raise TrainwatchError("there is nobody to tell", "Give --notify URL or --exec COMMAND")
    incident, problems = Incident(kind="stall", cause="unknown", confidence="low", headline=_TEXT), []
    for url in settings.notify:
        failure = send(
            url, notifier.payload_of("test", "trainwatch test", _TEXT, incident, None), notifier.SEND_WITHIN_S
        )
        say(f"{shown(url)} " + (f"was not notified: {failure.why}" if failure else "took the message"))
        problems.append(bool(failure))
    if settings.exec:
        problem, output = notifier.run_hook(settings, "test", incident, None, None)
        for line in output.splitlines():
            say(f"exec: {line}")
        say(f"the --exec command {problem or 'succeeded'}")
        problems.append(bool(problem))
    return int(any(problems))
