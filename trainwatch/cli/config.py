"""trainwatch config"""

from pathlib import Path

import click

from trainwatch.cli.options import emit, load_settings, setting_options
from trainwatch.config.keys import as_written


@click.command()
@setting_options
@click.option("--on", "ons", multiple=True, metavar="KIND=ACTION", help="Such as stall=stop.")
def config(preset: str | None, config: Path | None, sets: tuple[str, ...], ons: tuple[str, ...]) -> None:
    """Print the settings in force, as YAML that --config loads again."""
    import yaml  # `run` starts sooner without it

    emit(yaml.safe_dump(as_written(load_settings(preset, config, sets, ons)), sort_keys=False))
