"""Tests the way of TensorBoard's scalars from an event file, through a recording, into the history of the loss."""

import math
import struct

import pytest

from trainwatch.history.output import OutputHistory
from trainwatch.history.progress import Progress
from trainwatch.history.step_counters import StepCounters
from trainwatch.model import codec
from trainwatch.parse.redact import Redactor
from trainwatch.sensors.tensorboard import EventFile


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def event(step, tag, value):
    """Returns one framed event, with checksums of zero. Its step has to be below 128."""
    scalar = field(1, tag.encode()) + b"\x15" + struct.pack("<f", value)
    body = bytes([0x10, step]) + field(5, field(1, scalar))
    return struct.pack("<QI", len(body), 0) + body + bytes(4)


@pytest.fixture
def recorded(tmp_path):
    def read(*events, folder="train"):
        path = tmp_path / "events"
        path.write_bytes(b"".join(events))
        with path.open("rb") as file:
            (output,) = EventFile(f"logs/{folder}/events", 0, Redactor()).read(file.fileno())
        return codec.encode(output)

    return read


def losses_in(record):
    history = OutputHistory(Progress(), StepCounters(10), "", is_live=True)
    history.feed(codec.decode_record(record))
    assert not history.last_lines
    return history.losses


def test_values_keep_all_their_digits(recorded):
    position = losses_in(recorded(event(5, "train/global_step", 1234567), event(5, "Loss/train", 1 + 2**-20))).position
    assert (position.step, position.loss) == (1234567, 1 + 2**-20)


def test_a_number_in_a_tag_is_not_its_value(recorded):
    assert losses_in(recorded(event(5, "loss/0", 0.5))).position.loss == 0.5


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_a_value_that_is_not_finite_survives_the_recording(recorded, value):
    (series,) = losses_in(recorded(event(1, "loss", 0.5), event(2, "loss", value))).series.values()
    first = series.non_finite.first
    assert (first.step, repr(first.value), first.line) == (2, repr(value), f"step 2 | loss: {value}")


def test_the_validation_folder_holds_no_training_loss(recorded):
    assert losses_in(recorded(event(1, "epoch_loss", 0.5), folder="validation")).position.loss is None


def test_an_event_that_is_half_written_is_left_for_later(recorded):
    assert losses_in(recorded(event(1, "loss", 0.5), event(2, "loss", 0.25)[:-6])).position.step == 1


def test_a_secret_in_a_tag_is_not_recorded(recorded):
    token = "hf_" + "aB3dE5gH7jK9mN1pQ2sT4"
    record = recorded(event(1, f"{token}/loss", 0.5))
    assert token.encode() not in record
    assert losses_in(record).position.loss == 0.5


def test_a_number_under_a_secrets_name_is_not_recorded(recorded):
    record = recorded(event(1, "password", 123456), event(1, "loss", 0.5))
    assert (b"123456" in record, losses_in(record).position.loss) == (False, 0.5)


def test_a_step_with_hundreds_of_tags_stays_small_and_keeps_its_loss(recorded):
    record = recorded(*(event(1, f"weights/layer_{layer}", 0.1) for layer in range(500)), event(1, "loss", 0.5))
    assert (len(record) < 3000, losses_in(record).position.loss) == (True, 0.5)


def test_scalars_that_an_earlier_release_recorded_as_lines_are_still_read():
    record = b'{"type":"output","source":"events","lines":["step 7 | loss: 0.5"],"scalars":true}'
    position = losses_in(record).position
    assert (position.step, position.loss) == (7, 0.5)
