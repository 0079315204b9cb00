"""A stretch of time, in UTC."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Period(NamedTuple):
    """From `since` up to but not including `until`. With neither end, it also holds the runs that have no time."""

    since: datetime | None = None
    until: datetime | None = None


ALL_TIME = Period()


def milliseconds(moment: datetime | None) -> int | None:
    """Since 1970. A time with no zone is in UTC."""
    if moment is None:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(milliseconds=1)


def moment_at(count: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=count)
