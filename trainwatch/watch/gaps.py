"""Says what a recording lacks, since a replay finds no incident in what it cannot read."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from trainwatch.config.settings import Settings
from trainwatch.model import records, words
from trainwatch.store.segments import Damage

# The watcher records a tick at every sample, whatever else hangs. A loaded machine delays one by a few seconds.
SILENT_SAMPLES = 5
SHORTEST_SILENCE_S = 20.0


class Silence(NamedTuple):
    length_s: float
    began_at: float


class Gaps:
    """It fills in as one recording is replayed."""

    def __init__(self) -> None:
        self.damage = Damage()
        self.started: records.Started | None = None
        self.has_end = False
        self.last_t = 0.0
        self._silence_count = 0
        self._longest = Silence(0.0, 0.0)

    def follow(self, recorded: Iterable[records.Record], settings: Settings) -> Iterator[records.Record]:
        limit_s, sensed_at = max(SHORTEST_SILENCE_S, SILENT_SAMPLES * settings.sample_interval_s), 0.0
        for record in recorded:
            if isinstance(record, records.Started):
                self.started = record
            elif isinstance(record, records.Tick | records.Ended):
                self.has_end |= isinstance(record, records.Ended)
                # Once the job has ended, nothing is sampled while a stop waits for the rest of its processes.
                if record.t - sensed_at > limit_s + settings.stop.grace_s * self.has_end:
                    self._silence_count += 1
                    self._longest = max(self._longest, Silence(record.t - sensed_at, sensed_at))
                sensed_at = record.t
            self.last_t = record.t
            yield record

    def in_words(self, is_being_written: bool) -> list[str]:
        """Empty for a recording that is whole."""
        damage, manifest = self.damage, self.damage.manifest
        found = [f"{each} is cut off or damaged" for each in damage.cut_off]
        if not is_being_written:
            found += [f"{each} is empty" for each in damage.empty]
            found += [f"{each} is cut off" for each in damage.unfinished]
            if manifest.is_stored and not self.has_end:
                found.append(f"it stops {words.duration(self.last_t)} into the run, before the job's end")
        if dropped := min(manifest.dropped_segments, damage.segments_missing):
            found.append(f"{words.count(dropped, 'segment')} had to go to stay under recording.max_size")
        if missing := damage.segments_missing - dropped:
            # With no manifest, nothing says who removed them.
            doubt = "" if manifest.is_stored else ", perhaps dropped to stay under recording.max_size"
            found.append(f"{words.count(missing, 'segment')} {'is' if missing == 1 else 'are'} missing{doubt}")
        elif not (damage.segments_found or dropped or is_being_written):
            found.append("all its samples are missing")
        if damage.torn_lines:
            found.append(f"{words.count(damage.torn_lines, 'damaged line')} could not be read")
        if manifest.lost_records:
            lost = words.count(manifest.lost_records, "record")
            found.append(f"{lost} could not be written while the disk was full or did not answer")
        if self._silence_count:
            others = f", the longest of {self._silence_count} gaps" if self._silence_count > 1 else ""
            length, began = map(words.duration, self._longest)
            found.append(f"there are no samples for {length} from {began} into the run{others}")
        return found
