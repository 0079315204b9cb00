"""Addresses such as mlflow://support?since=7d&limit=500, which name some of the traces on a platform."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self
from urllib.parse import unquote

from kappaloop.core.errors import InputError, excerpt, suggest
from kappaloop.core.period import Period, given_moment, length_of

# What follows :// for each platform. Langfuse's keys belong to one project, so it needs no name.
_NAMES = {"phoenix": "PROJECT", "mlflow": "EXPERIMENT", "langfuse": "", "langsmith": "PROJECT"}
_ADDRESS = re.compile(rf"({'|'.join(_NAMES)})://([^?]*)\??(.*)", re.IGNORECASE | re.DOTALL)
_KEYS = ("since", "until", "limit")


def is_address(location: object) -> bool:
    return isinstance(location, str) and bool(_ADDRESS.match(location))


@dataclass(frozen=True)
class Address:
    """The newest `limit` finished traces of the project `name` that began in the `period`."""

    text: str
    scheme: str
    name: str
    period: Period
    limit: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _ADDRESS.match(text)
        assert found
        scheme, name = found[1].lower(), unquote(found[2].removesuffix("/"))
        if bool(name) != bool(_NAMES[scheme]):
            raise InputError(
                f"Write {scheme}://{_NAMES[scheme]}. The server's address and its keys come from the environment."
            )
        if re.search(rf"&({'|'.join(_KEYS)})=", found[2]):
            raise InputError(f"Start the options with ?, as in {scheme}://{_NAMES[scheme]}?since=7d&limit=500.")
        given = _options(found[3], f"{scheme}://{name}")
        since, until = (_moment(given.get(key), f"{scheme}://{name}: {key}") for key in ("since", "until"))
        if since and until and since >= until:
            raise InputError(f"{text}: `until` must come after `since`. It names the first moment that is left out.")
        limit = given.get("limit")
        if limit is not None and not re.fullmatch(r"[1-9]\d{0,8}", limit):
            raise InputError(f"{text}: `limit` must be a whole number above 0.")
        return cls(text, scheme, name, Period(since, until), int(limit) if limit else None)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.name}"


def _options(query: str, place: str) -> dict[str, str]:
    """Split by hand, since a parser of forms would turn the + of a time zone into a space."""
    given: dict[str, str] = {}
    for part in filter(None, re.split("[&?]", query)):
        key, _, value = part.partition("=")
        if key not in _KEYS:
            raise InputError(f"{place}: there is no option {excerpt(key)}. {suggest(key, _KEYS)}")
        if key in given:
            raise InputError(f"{place}: `{key}` is given twice. Keep one.")
        given[key] = unquote(value)
    return given


def _moment(text: str | None, place: str) -> datetime | None:
    if text is None:
        return None
    with suppress(ValueError):
        return datetime.now(UTC) - timedelta(milliseconds=length_of(text))
    try:
        return given_moment(text, place)
    except InputError:
        raise InputError(f"{place}={text}: write an age such as 36h or 7d, or a time such as 2026-01-31.") from None
