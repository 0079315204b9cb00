"""The list's filters, as an address holds them."""

from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import urlencode

from werkzeug.datastructures import MultiDict

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.period import given_period
from kappaloop.display.links import Runs
from kappaloop.workflows.browse.filters import RunFilter, tag_from
from kappaloop.workflows.forget.selection import Selector

SHOWS = {
    "": "All runs",
    "failed": "Failed",
    "passed": "Passed",
    "errors": "In error",
    "disagree": "Judge and people disagree",
}
_PEOPLE = {"": None, "pass": True, "fail": False}
# These go along from page to page, so that the keys for next and previous stay within the list.
_KEPT = (
    *("show", "people", "judge", "model", "threshold", "kind", "tag", "text"),
    *("version", "where", "since", "until", "longer_than", "up_to", "labels", "beside"),
)

Query = MultiDict[str, str]
Number = TypeVar("Number", int, float)


def filter_in(query: Query) -> RunFilter:
    show, people = query.get("show", ""), query.get("people", "")
    for name, value, known in (("show", show, SHOWS), ("people", people, _PEOPLE)):
        if value not in known:
            raise InputError(f"`{name}` cannot be {excerpt(value)}. Use one of: {', '.join(filter(None, known))}.")
    conditions = [each.partition("=") for each in query.getlist("where") if each]
    conditions += [("agent_version", "=", each) for each in query.getlist("version") if each]
    where = {key.strip(): value.strip() for key, _, value in conditions}
    if not all(where.values()) or len(where) < len(conditions):
        raise InputError("Metadata takes one value for each key, as in domain=coding.")
    return RunFilter(
        judges=list(filter(None, query.getlist("judge"))),
        model=query.get("model") or None,
        failed=show == "failed",
        passed=show == "passed",
        errors=show == "errors",
        disagree=show == "disagree",
        people_passed=_PEOPLE[people],
        metadata=Selector.given(where=where) if where else None,
        period=given_period(query.get("since") or None, query.get("until") or None, None),
        text=query.get("text", ""),
        tag=tag_from(query.get("tag", "")),
        threshold=_number(query, "threshold", float),
        longer_than=_number(query, "longer_than", int),
        up_to=_number(query, "up_to", int),
    )


def _number(query: Query, name: str, read: Callable[[str], Number]) -> Number | None:
    text = query.get(name, "").strip()
    try:
        return read(text) if text else None
    except ValueError:
        raise InputError(f"`{name}` cannot be {excerpt(text)}. Give a number, such as 3.") from None


def address(path: str, query: Query, **changes: str | None) -> str:
    """The address of `path` with the filters in `query`. A change to None removes one."""
    kept = {name: query.getlist(name) for name in _KEPT}
    return _joined(path, kept | {name: [value] for name, value in changes.items()})


def address_of(runs: Runs) -> str:
    """Where a count on the report, the metrics or the dashboard leads."""
    if runs.id is not None:
        return _joined("/run", {"id": [runs.id]})
    since, until = (moment.isoformat() if moment else None for moment in runs.period)
    filters = {
        "show": {True: "passed", False: "failed", None: None}[runs.judge_passed],
        "people": {True: "pass", False: "fail", None: None}[runs.people_passed],
        "judge": runs.judge,
        "model": runs.model,
        "since": since,
        "until": until,
    }
    numbers = {"threshold": runs.threshold, "longer_than": runs.longer_than, "up_to": runs.up_to}
    filters |= {name: str(number) for name, number in numbers.items() if number is not None}
    where: list[str | None] = [f"{key}={value}" for key, value in runs.where.items()]
    return _joined("/", {name: [value] for name, value in filters.items()} | {"where": where})


def _joined(path: str, values: Mapping[str, list[str] | list[str | None]]) -> str:
    pairs = [(name, value) for name, given in values.items() for value in given if value]
    return f"{path}?{urlencode(pairs, errors='replace')}" if pairs else path
