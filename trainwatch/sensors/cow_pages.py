"""How much of its parent's memory a forked process still shares. RSS does not move when it copies a page.

smaps_rollup would tell, but it holds up the process's mmap calls for as long as it walks all pages. This reads a
fixed sample of the page map instead, 32 pages at a time.
"""

import os
from array import array

from trainwatch.sensors import procfs

CHUNK_PAGES = 32
MAX_CHUNKS = 384
# The top byte of an entry: present and neither a file's nor exclusive; or in swap.
_SHARED, _SWAPPED = 0x80, 0x40


class CowPages:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._chunks: array[int] | None = None  # first pages
        self._stride = 1

    def measure(self) -> int | None:
        try:
            pagemap = os.open(f"/proc/{self._pid}/pagemap", os.O_RDONLY)
        except OSError:
            return None
        try:
            chunks = self._choose() if self._chunks is None else self._chunks
            flags = [os.pread(pagemap, 8 * CHUNK_PAGES, 8 * page)[7::8] for page in chunks]
        except OSError:
            return None
        finally:
            os.close(pagemap)
        if not all(flags):  # it has ended
            return None
        counts = [each.count(_SHARED) + each.count(_SWAPPED) for each in flags]
        # A page that has been copied is never shared again.
        self._chunks = array("q", (page for page, count in zip(chunks, counts, strict=True) if count))
        return sum(counts) * self._stride * procfs.PAGE_BYTES

    def _choose(self) -> "array[int]":
        regions = []
        for line in procfs.read(f"{self._pid}/maps", 8 << 20).splitlines():
            if b" rw-p 00000000 00:00 0" in line:
                start, end = (int(each, 16) // procfs.PAGE_BYTES for each in line.partition(b" ")[0].split(b"-"))
                regions.append(range(start, end - CHUNK_PAGES + 1, CHUNK_PAGES))
        self._stride = sum(map(len, regions)) // MAX_CHUNKS + 1
        chunks, passed = array("q"), 0
        for region in regions:
            chunks.extend(region[-passed % self._stride :: self._stride])
            passed += len(region)
        return chunks
