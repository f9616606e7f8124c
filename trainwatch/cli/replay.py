"""trainwatch replay"""

from pathlib import Path

import click

from trainwatch.cli.options import PATH, emit, examples, setting_options
from trainwatch.config.load import with_overrides
from trainwatch.config.settings import PRESETS, Settings
from trainwatch.model import words
from trainwatch.model.effects import Publish
from trainwatch.model.errors import TrainwatchError
from trainwatch.report import terminal
from trainwatch.report.plain import notice
from trainwatch.store.incidents import IncidentFiles
from trainwatch.store.recording import recordings_of
from trainwatch.watch import replay as replaying


@click.command(epilog=examples("replay trainwatch-runs/latest", "replay --set stall.after=5min --out again runs/7"))
@setting_options
@click.option("--out", type=PATH, metavar="DIR", help="Write the incidents to this folder.")
@click.argument("run", type=PATH)
def replay(run: Path, preset: str | None, config: Path | None, sets: tuple[str, ...], out: Path | None) -> None:
    """Judge a run's recording again, with its own settings or with others. It never acts."""

    def adjust(recorded: Settings) -> Settings:
        return with_overrides(PRESETS[preset] if preset else recorded, config, sets)

    found = 0
    for recording in recordings_of(run):
        files, numbers = IncidentFiles(out) if out else None, set()
        for event in replaying.replay(recording, adjust):
            try:
                path = files.write(event.number, event.incident).path if files else None
            except OSError as error:
                raise TrainwatchError(f"cannot write to {out}: {error.strerror}", "Choose another --out") from None
            numbers.add(event.number)
            if event.event != "repeated":
                emit(terminal.announce(Publish(event.number, event.incident, event.event), path), is_prose=True)
        found += len(numbers)
    emit(notice(f"replayed {run}: {words.count(found, 'incident') if found else 'no incidents'}"))
