"""Work on many rows a block at a time, so that memory stays flat."""

from collections.abc import Iterator

CACHE_ENTRIES = 2**19  # fits the processor's cache


def blocks(count: int, entries_each: int, entries: int = CACHE_ENTRIES) -> Iterator[slice]:
    """Slices that cover ``count`` rows, with about ``entries`` numbers in each."""
    size = max(entries // max(entries_each, 1), 1)
    return (slice(first, first + size) for first in range(0, count, size))
