"""Finds what a recording lacks, because a replay cannot find an incident in records that are missing."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from trainwatch.config.settings import Settings
from trainwatch.model import records, words
from trainwatch.store.segments import Damage

# The watcher records a tick at every sample, whatever else hangs. A loaded machine delays one by a few seconds.
SILENT_SAMPLES = 5
SHORTEST_SILENCE_S = 20.0


class Silence(NamedTuple):
    """A time without samples."""

    length_s: float
    began_at: float


class Gaps:
    """Collects the damage and the silences of one recording while it is replayed."""

    def __init__(self) -> None:
        self.damage = Damage()
        self.started: records.Started | None = None
        self.has_end = False
        self.last_t = 0.0
        self._silence_count = 0
        self._longest = Silence(0.0, 0.0)

    def follow(self, recorded: Iterable[records.Record], settings: Settings) -> Iterator[records.Record]:
        """Yields the records unchanged, and notes each long time without a sample."""
        limit_s = max(SHORTEST_SILENCE_S, SILENT_SAMPLES * settings.sample_interval_s)
        sampled_at = 0.0
        for record in recorded:
            if isinstance(record, records.Started):
                self.started = record
            elif isinstance(record, records.Tick | records.Ended):
                self.has_end |= isinstance(record, records.Ended)
                # Once the job has ended, nothing is sampled while a stop waits for the rest of its processes.
                grace_s = settings.stop.grace_s if self.has_end else 0.0
                if record.t - sampled_at > limit_s + grace_s:
                    self._silence_count += 1
                    self._longest = max(self._longest, Silence(record.t - sampled_at, sampled_at))
                sampled_at = record.t
            self.last_t = record.t
            yield record

    def in_words(self, is_being_written: bool) -> list[str]:
        """Returns one phrase for each kind of gap. The list is empty for a complete recording."""
        return [
            *self._damaged_files(is_being_written),
            *self._missing_segments(is_being_written),
            *self._lost_records(),
        ]

    def _damaged_files(self, is_being_written: bool) -> Iterator[str]:
        damage = self.damage
        yield from (f"{file} is cut off or damaged" for file in damage.cut_off)
        if not is_being_written:
            yield from (f"{file} is empty" for file in damage.empty)
            yield from (f"{file} is cut off" for file in damage.unfinished)
            if damage.manifest.is_stored and not self.has_end:
                yield f"it stops {words.duration(self.last_t)} into the run, before the job's end"

    def _missing_segments(self, is_being_written: bool) -> Iterator[str]:
        damage, manifest = self.damage, self.damage.manifest
        if dropped := min(manifest.dropped_segments, damage.segments_missing):
            yield f"trainwatch deleted {words.count(dropped, 'segment')} to stay under recording.max_size"
        if missing := damage.segments_missing - dropped:
            # Without a manifest, nothing says who removed them.
            doubt = "" if manifest.is_stored else ", perhaps dropped to stay under recording.max_size"
            yield f"{words.count(missing, 'segment')} {'is' if missing == 1 else 'are'} missing{doubt}"
        elif not (damage.segments_found or dropped or is_being_written):
            yield "all its samples are missing"

    def _lost_records(self) -> Iterator[str]:
        if torn := self.damage.torn_lines:
            yield f"{words.count(torn, 'damaged line')} could not be read"
        if lost := self.damage.manifest.lost_records:
            yield f"{words.count(lost, 'record')} could not be written while the disk was full or did not answer"
        if self._silence_count:
            others = f", the longest of {self._silence_count} gaps" if self._silence_count > 1 else ""
            length, began = map(words.duration, self._longest)
            yield f"there are no samples for {length} from {began} into the run{others}"
