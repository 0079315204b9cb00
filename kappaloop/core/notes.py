"""Wording that the notes and tables of every job share."""

from collections.abc import Mapping

NO_VALUE = "(none)"


def counted(counts: Mapping[str, int]) -> tuple[str, ...]:
    """A note for each count that is not zero."""
    return tuple(f"{what}: {count}." for what, count in counts.items() if count)
