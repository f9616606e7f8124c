"""The parts of the shared table fit together."""

import itertools
import struct

import pytest

from trainwatch.probe import trainwatch_layout as layout


@pytest.mark.parametrize(
    ("form", "size"),
    [
        (layout.SCAN_REQUEST_FORMAT, layout.SCAN_REQUEST_BYTES),
        (layout.SCAN_ANSWER_FORMAT, layout.SCAN_TEXT_AT - layout.SCAN_ANSWER_AT),
        (layout.RANK_FORMAT, layout.RANK_SLOT_BYTES),
        (layout.STDOUT_FORMAT, layout.STDOUT_SLOT_BYTES),
        (layout.COLLECTIVES_HEADER_FORMAT, layout.COLLECTIVES_HEADER_BYTES),
    ],
)
def test_a_format_has_the_size_that_is_set_aside_for_it(form, size):
    assert struct.calcsize(form) == size


def test_no_part_overlaps_the_next():
    last_pid = layout.SLOTS - 1
    starts_and_sizes = [
        (layout.step_slot_at(last_pid), layout.STEP_SLOT_BYTES),
        (layout.SCAN_REQUEST_AT, layout.SCAN_REQUEST_BYTES),
        (layout.SCAN_TEXT_AT, layout.SCAN_TEXT_MAX_BYTES),
        (layout.COLLECTIVES_REQUEST_AT, layout.NUMBER_BYTES),
        (layout.RANKS_AT, layout.SLOTS * layout.RANK_SLOT_BYTES),
        (layout.STDOUTS_AT, layout.SLOTS * layout.STDOUT_SLOT_BYTES),
        (layout.PACKAGES_AT, layout.PACKAGES_BYTES),
        (layout.COLLECTIVES_AT, layout.COLLECTIVES_SLOTS * layout.COLLECTIVES_SLOT_BYTES),
        (layout.TABLE_BYTES, 0),
    ]
    for (start, size), (next_start, _) in itertools.pairwise(starts_and_sizes):
        assert start + size <= next_start
