"""A stretch of time, in UTC."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple, overload

from kappaloop.core.errors import InputError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Lengths, like moments, are whole milliseconds.
MINUTE = 60_000
DAY = 24 * 60 * MINUTE
_UNITS = {"w": 7 * DAY, "d": DAY, "h": 60 * MINUTE, "m": MINUTE}
_LENGTH = re.compile(r"([1-9]\d{0,5}) ?(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?)")
_LONGEST = 3660 * DAY
_FIRST_MONDAY = 4 * DAY


class Period(NamedTuple):
    """The time from `since` up to but not including `until`. With neither end, it also holds runs that have no time."""

    since: datetime | None = None
    until: datetime | None = None


ALL_TIME = Period()


@overload
def milliseconds(moment: datetime) -> int: ...
@overload
def milliseconds(moment: None) -> None: ...
def milliseconds(moment: datetime | None) -> int | None:
    """A moment as milliseconds since 1970. A time with no zone is in UTC."""
    if moment is None:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(milliseconds=1)


def moment_at(count: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=count)


def length_of(text: object) -> int:
    """Read a length of time such as 30m, 6h, 1d or 2w as milliseconds. Raises ValueError."""
    # 1M is a month to many, so it is not taken for a minute.
    found = None if str(text).endswith("M") else _LENGTH.fullmatch(str(text).strip().lower())
    if not found or (length := int(found[1]) * _UNITS[found[2][0]]) > _LONGEST:
        raise ValueError("write a length of time such as 30m, 6h, 1d or 2w, of up to ten years")
    return length


def length_text(length: int) -> str:
    return next(f"{length // size}{unit}" for unit, size in _UNITS.items() if unit != "w" and length % size == 0)


def window_start(moment: int, width: int) -> int:
    """The start of the window of this `width` that holds `moment`.

    Windows of days start at midnight, and those of weeks on a Monday.
    """
    return moment - (moment - _FIRST_MONDAY) % width


def time_text(moment: int) -> str:
    return f"{moment_at(moment):%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def given_moment(given: str | date | None, flag: str) -> datetime | None:
    """Read the date or time that was given for `flag`.

    A time with no zone is in UTC, and a date means its first moment.
    """
    if given is None:
        return None
    try:
        moment = datetime.fromisoformat(str(given).strip())
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(f"{flag} {given}: write a date or a time, such as 2026-01-31 or 2026-01-31T09:00Z.") from None


def given_length(text: str, flag: str = "--every") -> int:
    try:
        return length_of(text)
    except ValueError as error:
        raise InputError(f"{flag} {text}: {error}.") from None


def given_period(since: str | date | None, until: str | date | None, last: str | None) -> Period:
    start = given_moment(since, "--since")
    end = given_moment(until, "--until")
    if last and start:
        raise InputError("--since and --last both say where to start. Keep one.")
    if last:
        end = end or datetime.now(UTC)
        start = moment_at(max(0, milliseconds(end) - given_length(last, "--last")))
    if start and end and start >= end:
        raise InputError("--until must come after --since. It names the first moment that is left out.")
    return Period(start, end)
