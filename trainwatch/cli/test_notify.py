"""Defines `trainwatch test-notify`."""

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
from trainwatch.config.settings import Settings
from trainwatch.model.errors import TrainwatchError
from trainwatch.model.incident import Incident
from trainwatch.watch import notifier

_TEST_MESSAGE = "This is a test. A real incident will arrive the same way."


@click.command(
    "test-notify",
    short_help="Send a test notification.",
    epilog=examples("test-notify --notify ntfy://my-topic", "test-notify --exec ./page-me.sh"),
)
@setting_options
@receiver_options
def test_notify(
    preset: str | None, config: Path | None, sets: tuple[str, ...], notify: tuple[str, ...], exec: str | None
) -> int:
    """Send a test notification to each --notify URL, and run the --exec command.

    The URLs and the command in your settings are tested too. The exit status is 1 if any of them fails.
    """
    require_linux()
    settings = with_receivers(load_settings(preset, config, sets), notify, exec)
    if not (settings.notify or settings.exec):
        raise TrainwatchError("there is no URL or command to test", "Give --notify URL or --exec COMMAND")
    incident = Incident(kind="stall", cause="unknown", confidence="low", headline=_TEST_MESSAGE)
    successes = [_try_url(url, incident) for url in settings.notify]
    if settings.exec:
        successes.append(_try_command(settings, incident))
    return 0 if all(successes) else 1


def _try_url(url: str, incident: Incident) -> bool:
    payload = notifier.payload_of("test", "trainwatch test", _TEST_MESSAGE, incident, None)
    failure = send(url, payload, notifier.SEND_WITHIN_S)
    say(f"{shown(url)} was not notified: {failure.why}" if failure else f"{shown(url)} was notified")
    return not failure


def _try_command(settings: Settings, incident: Incident) -> bool:
    problem, output = notifier.run_hook(settings, "test", incident, None, None)
    for line in output.splitlines():
        say(f"exec: {line}")
    say(f"the --exec command {problem or 'succeeded'}")
    return not problem
