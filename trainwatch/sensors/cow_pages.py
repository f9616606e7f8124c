"""Estimates how much memory a forked process still shares with its parent. RSS does not change when it copies a page.

smaps_rollup would tell, but it holds up the process's mmap calls for as long as it walks all pages. This reads a
fixed sample of the page map instead, 32 pages at a time.
"""

import os
from array import array

from trainwatch.sensors import procfs

# These trade the accuracy of the estimate against the time of one measurement.
CHUNK_PAGES = 32
MAX_CHUNKS = 384
ENTRY_BYTES = 8
# These are values of an entry's top byte. A shared page is present, and is neither a file's nor exclusive.
_SHARED, _SWAPPED = 0x80, 0x40


class CowPages:
    """Samples the copy-on-write pages of one process."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._chunks: array[int] | None = None  # These are the first pages of the sampled chunks.
        self._stride = 1

    def measure(self) -> int | None:
        """Returns the estimated shared bytes, or None if the page map cannot be read."""
        try:
            pagemap = os.open(f"/proc/{self._pid}/pagemap", os.O_RDONLY)
        except OSError:
            return None
        try:
            chunks = self._choose() if self._chunks is None else self._chunks
            flags = [_top_bytes(pagemap, page) for page in chunks]
        except OSError:
            return None
        finally:
            os.close(pagemap)
        if not all(flags):  # The process has ended.
            return None
        counts = [chunk.count(_SHARED) + chunk.count(_SWAPPED) for chunk in flags]
        # A page that has been copied is never shared again.
        self._chunks = array("q", (page for page, count in zip(chunks, counts, strict=True) if count))
        return sum(counts) * self._stride * procfs.PAGE_BYTES

    def _choose(self) -> "array[int]":
        """Picks chunks that are spread evenly over the process's private anonymous memory."""
        regions = []
        for line in procfs.read(f"{self._pid}/maps", procfs.MAX_MAPS_BYTES).splitlines():
            if b" rw-p 00000000 00:00 0" in line:
                start, end = (int(address, 16) // procfs.PAGE_BYTES for address in line.partition(b" ")[0].split(b"-"))
                regions.append(range(start, end - CHUNK_PAGES + 1, CHUNK_PAGES))
        self._stride = sum(map(len, regions)) // MAX_CHUNKS + 1
        chunks = array("q")
        passed = 0
        for region in regions:
            chunks.extend(region[-passed % self._stride :: self._stride])
            passed += len(region)
        return chunks


def _top_bytes(pagemap: int, first_page: int) -> bytes:
    entries = os.pread(pagemap, ENTRY_BYTES * CHUNK_PAGES, ENTRY_BYTES * first_page)
    return entries[ENTRY_BYTES - 1 :: ENTRY_BYTES]
