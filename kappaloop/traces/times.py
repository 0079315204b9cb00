"""Times as logs write them. They stay whole nanoseconds until spans are in order, since a float would round them."""

from datetime import UTC, datetime, timedelta
from typing import Any

from kappaloop.core.errors import InputError, excerpt

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Seconds, milliseconds and microseconds since 1970 stay under these sizes for three thousand years.
_UNITS = ((10**11, 10**9), (10**14, 10**6), (10**17, 10**3), (10**20, 1))


def nanoseconds(time: Any) -> int | None:
    """Read ISO 8601, with UTC for no zone, or a count since 1970 in the unit that its size implies."""
    if not time:
        return None
    try:
        if isinstance(time, str) and not time.replace(".", "", 1).isdecimal():
            read = datetime.fromisoformat(time.strip())
            return (
                (read.replace(tzinfo=read.tzinfo or UTC).astimezone(UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
            )
        count = (float(time) if "." in time else int(time)) if isinstance(time, str) else time
        return next(round(count * unit) for below, unit in _UNITS if 0 <= count < below) or None
    except (ValueError, TypeError, OverflowError, StopIteration):
        raise InputError(f"{excerpt(time)} is not a time. Write it as 2026-01-31T09:00:00Z.") from None


def moment(count: int | None) -> datetime | None:
    return None if count is None else _EPOCH + timedelta(microseconds=count // 1000)


def zoned(time: datetime | None) -> datetime | None:
    """The time, with UTC as its zone if it has none."""
    return time.replace(tzinfo=UTC) if time and time.tzinfo is None else time
