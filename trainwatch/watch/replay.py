"""Feeds a recording to the engine again. It reads no sensor, and does nothing to any job."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from trainwatch.config.settings import Settings, from_recording
from trainwatch.engine.engine import Engine
from trainwatch.model.effects import Effect, Failed, Publish
from trainwatch.model.errors import TrainwatchError
from trainwatch.model.records import Started
from trainwatch.store.recording import read_recording
from trainwatch.watch.gaps import Gaps


def replay(
    recording: Path, adjust: Callable[[Settings], Settings] = lambda recorded: recorded, gaps: Gaps | None = None
) -> Iterator[Publish]:
    """Yields the incidents that the engine publishes. `adjust` changes the settings, and `gaps` collects what is
    missing.
    """
    gaps = gaps or Gaps()
    started, records = read_recording(recording, gaps.damage)
    recorded = recorded_settings(started, recording)
    settings = adjust(recorded)
    # The sample interval is a fact about the recording, so no preset can change it.
    engine = Engine(started, msgspec.structs.replace(settings, sample_interval_s=recorded.sample_interval_s))
    for record in gaps.follow(records, recorded):
        yield from published(engine.feed(record))


def published(effects: Iterable[Effect]) -> Iterator[Publish]:
    """Yields the `Publish` effects, and raises any bug: with no job to protect, an incomplete result is an error."""
    for effect in effects:
        if isinstance(effect, Failed):
            raise effect.error
        if isinstance(effect, Publish):
            yield effect


def recorded_settings(started: Started, recording: Path) -> Settings:
    """Returns the settings that the recorded run used."""
    try:
        return from_recording(started.settings)
    except msgspec.ValidationError as error:
        raise TrainwatchError(f"the settings in {recording} are damaged ({error})", "Copy the run again") from None
