"""Sparing long work most of Python's searches for garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def make_collections_rare() -> None:
    """The same as `rare_collections` for good, in a process that runs only our code."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


@contextmanager
def rare_collections() -> Iterator[None]:
    """Make Python's garbage collections rare within the block.

    At Python's default rate, they take a fifth of a sweep's time, and over a third of the time spent measuring very
    long traces.
    """
    before = gc.get_threshold()
    make_collections_rare()
    try:
        yield
    finally:
        gc.set_threshold(*before)
