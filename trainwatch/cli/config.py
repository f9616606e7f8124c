"""trainwatch config"""

from pathlib import Path

import click
import yaml
from msgspec.structs import replace

from trainwatch.cli.options import emit, examples, load_settings, setting_options
from trainwatch.config.keys import as_written
from trainwatch.model import words


@click.command(epilog=examples("config --preset quick", "config --set stall.after=2min > my.yaml"))
@setting_options
@click.option("--on", "ons", multiple=True, metavar="KIND=ACTION", help="Such as stall=stop.")
def config(preset: str | None, config: Path | None, sets: tuple[str, ...], ons: tuple[str, ...]) -> None:
    """Print the settings in force, as YAML that --config loads again."""

    settings = load_settings(preset, config, sets, ons)
    emit(yaml.safe_dump(as_written(replace(settings, notify=())), sort_keys=False))
    if settings.notify:
        emit(f"# Left out, since they hold secrets: notify's {words.count(len(settings.notify), 'URL')}\n")
