"""Defines `trainwatch config`."""

from pathlib import Path

import click
import yaml
from msgspec.structs import replace

from trainwatch.cli.options import emit, examples, load_settings, on_option, setting_options
from trainwatch.config.keys import as_written
from trainwatch.model import words


@click.command(
    short_help="Print the current settings as YAML.",
    epilog=examples("config --preset quick", "config --set stall.after=2min > my.yaml"),
)
@setting_options
@on_option
def config(preset: str | None, config: Path | None, sets: tuple[str, ...], ons: tuple[str, ...]) -> None:
    """Print the current settings as YAML. You can edit the output and load it with --config."""
    settings = load_settings(preset, config, sets, ons)
    emit(yaml.safe_dump(as_written(replace(settings, notify=())), sort_keys=False))
    if settings.notify:
        emit(f"# notify has {words.count(len(settings.notify), 'URL')}. URLs may hold secrets, and are not printed.\n")
