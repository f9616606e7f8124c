"""Defines `trainwatch replay`."""

from collections.abc import Callable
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


@click.command(
    short_help="Analyze a recorded run again, to try other settings.",
    epilog=examples("replay trainwatch-runs/latest", "replay --set stall.after=5min --out again runs/7"),
)
@setting_options
@click.option("--out", type=PATH, metavar="DIR", help="Write the incidents to this folder.")
@click.argument("run", type=PATH)
def replay(run: Path, preset: str | None, config: Path | None, sets: tuple[str, ...], out: Path | None) -> None:
    """Analyze a recorded run again, with its own settings or with others.

    RUN is the run's folder. A replay never stops a job, sends a notification or runs a command.
    """

    def adjust(recorded: Settings) -> Settings:
        return with_overrides(PRESETS[preset] if preset else recorded, config, sets)

    incident_count = 0
    is_complete = True
    for recording in recordings_of(run):
        gaps = Gaps()
        incident_count += _print_incidents(recording, adjust, gaps, out)
        if missing := gaps.in_words(_was_being_written(recording, gaps)):
            is_complete = False
            say(f"warning: {recording} is incomplete, so incidents may be missing or wrong: {'; '.join(missing)}")
    if incident_count:
        result = words.count(incident_count, "incident")
    elif is_complete:
        result = "no incidents"
    else:
        result = "the recording is incomplete, and the part that is left shows no incident"
    emit(notice(f"replayed {run}: {result}"))


def _print_incidents(recording: Path, adjust: Callable[[Settings], Settings], gaps: Gaps, out: Path | None) -> int:
    """Replays one watcher's recording, and returns the number of incidents."""
    files = IncidentFiles(out) if out else None
    numbers = set()
    for event in replaying.replay(recording, adjust, gaps):
        try:
            path = files.write(event.number, event.incident).path if files else None
        except OSError as error:
            raise TrainwatchError(f"cannot write to {out}: {error.strerror}", "Choose another --out") from None
        numbers.add(event.number)
        if event.event != "repeated":
            # The note on what happens to the job is left out, since a replay does nothing to it.
            emit(terminal.announce(Publish(event.number, event.incident, event.event), path), is_prose=True)
    return len(numbers)


def _was_being_written(recording: Path, gaps: Gaps) -> bool:
    """Decides whether the recording has no end only because its watcher was still running."""
    started = gaps.started
    if gaps.has_end or started is None:
        return False
    # The run may have ended during the replay.
    if read_manifest(recording) != gaps.damage.manifest:
        return True
    return fate_of(started.watcher, started.host, started.unix_time + gaps.last_t) == "alive"
