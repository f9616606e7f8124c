import msgspec
import pytest
from support import TESTS

from trainwatch.config.settings import PRESETS, from_recording
from trainwatch.store.recording import read_recording, recordings_of


@pytest.mark.parametrize("preset", PRESETS.values(), ids=PRESETS)
def test_recorded_settings_come_back_unchanged(preset):
    changed = msgspec.structs.replace(preset, stall=msgspec.structs.replace(preset.stall, after_s=900.0))
    assert from_recording(msgspec.to_builtins(changed)) == changed


def test_a_recording_without_crash_settings_replays_on_the_clock_that_it_was_watched_with():
    started, _ = read_recording(recordings_of(TESTS / "stored/0.1.0/run")[0])
    stall = started.settings["stall"] | {"after_s": 300.0, "new_work_s": 1800.0}
    settings = from_recording(started.settings | {"stall": stall})
    assert (settings.crash.settle_s, settings.crash.window_s) == (150.0, 300.0)
    assert (settings.gpu.lost_after_s, settings.restart.stable_after_s) == (300.0, 1800.0)
