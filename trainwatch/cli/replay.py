"""trainwatch replay"""

from pathlib import Path

import click

from trainwatch.cli.options import PATH, emit, examples, say, setting_options
from trainwatch.config.load import with_overrides
from trainwatch.config.settings import PRESETS, Settings
from trainwatch.model import words
from trainwatch.model.effects import Publish
from trainwatch.model.errors import TrainwatchError
from trainwatch.report import terminal
from trainwatch.report.plain import notice
from trainwatch.store.incidents import IncidentFiles
from trainwatch.store.recording import recordings_of
from trainwatch.store.segments import read_manifest
from trainwatch.watch import replay as replaying
from trainwatch.watch.gaps import Gaps
from trainwatch.watch.lost_watcher import fate_of


@click.command(epilog=examples("replay trainwatch-runs/latest", "replay --set stall.after=5min --out again runs/7"))
@setting_options
@click.option("--out", type=PATH, metavar="DIR", help="Write the incidents to this folder.")
@click.argument("run", type=PATH)
def replay(run: Path, preset: str | None, config: Path | None, sets: tuple[str, ...], out: Path | None) -> None:
    """Judge a run's recording again, with its own settings or with others. It never acts."""

    def adjust(recorded: Settings) -> Settings:
        return with_overrides(PRESETS[preset] if preset else recorded, config, sets)

    found, is_whole = 0, True
    for recording in recordings_of(run):
        files, numbers, gaps = IncidentFiles(out) if out else None, set(), Gaps()
        for event in replaying.replay(recording, adjust, gaps):
            try:
                path = files.write(event.number, event.incident).path if files else None
            except OSError as error:
                raise TrainwatchError(f"cannot write to {out}: {error.strerror}", "Choose another --out") from None
            numbers.add(event.number)
            if event.event != "repeated":
                emit(terminal.announce(Publish(event.number, event.incident, event.event), path), is_prose=True)
        found += len(numbers)
        if lacks := gaps.in_words(_was_being_written(recording, gaps)):
            is_whole = False
            say(f"warning: {recording} is incomplete, so incidents may be missing or wrong: {'; '.join(lacks)}")
    if_none = "no incidents" if is_whole else "the recording is incomplete, and what is left of it shows no incident"
    emit(notice(f"replayed {run}: {words.count(found, 'incident') if found else if_none}"))


def _was_being_written(recording: Path, gaps: Gaps) -> bool:
    started = gaps.started
    if gaps.has_end or started is None:
        return False
    if read_manifest(recording) != gaps.damage.manifest:  # the run may have ended during the replay
        return True
    return fate_of(started.watcher, started.host, started.unix_time + gaps.last_t) == "alive"
