"""Reading and writing runs' process metrics."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Engine, func, select

from kappaloop.core.digest import digest
from kappaloop.core.measurement import OTHER_SETTINGS, Definition, Measured, Value
from kappaloop.core.period import ALL_TIME, Period, milliseconds, moment_at
from kappaloop.store import tables
from kappaloop.store.dialects import put_rows
from kappaloop.store.rows import read_row, select_bodies

_ROWS_AT_ONCE = 500
_STORED = (
    "id",
    "group",
    "task",
    "length",
    "facets",
    "finish_reason",
    "tool_names",
    "values",
    "missing",
    "flagged_actions",
)


Implied = Mapping[str, tuple[str, float]]


class _Measuring(NamedTuple):
    """The definitions and the sources under which some runs were measured.

    `implied` gives a metric a reason and a value: any run that lacks it for that reason has that value.
    """

    definitions: dict[str, Definition]
    sources: dict[str, str]
    implied: Implied


class Measurements:
    """The stored process metrics of runs. A run that is measured again replaces its row."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def begin(
        self, definitions: Mapping[str, Definition], sources: Mapping[str, str], implied: Implied, *, in_force: bool
    ) -> str:
        """Record a set of definitions, and return the key under which `put` stores their values.

        With `in_force` they become the latest definitions, which are the ones that values are read under.
        """
        table = tables.measurings
        key = digest([definitions, sources, implied])
        named = {name: each._asdict() for name, each in definitions.items()}
        body = json.dumps({"definitions": named, "sources": sources, "implied": implied})
        with self._engine.begin() as connection:
            numbers = dict(map(tuple, connection.execute(select(table.c.key, table.c.number))))
            number = 1 + max(numbers.values(), default=0) if in_force else numbers.get(key, 0)
            put_rows(connection, table, [{"key": key, "number": number, "body": body}])
        return key

    def put(self, measuring: str, runs: Iterable[Measured]) -> None:
        rows = {
            run.key: {
                "key": run.key,
                "trace_hash": run.hash,
                "started_ms": milliseconds(run.started_at),
                "measuring": measuring,
                "body": json.dumps({name: getattr(run, name) for name in _STORED}, separators=(",", ":")),
            }
            for run in runs
        }
        with self._engine.begin() as connection:
            put_rows(connection, tables.measurements, rows.values())

    def hashes(self, keys: Sequence[str]) -> dict[str, str]:
        """The trace hash of each of these runs that is stored, by the run's key."""
        columns = tables.measurements.c
        with self._engine.connect() as connection:
            found = connection.execute(select(columns.key, columns.trace_hash).where(columns.key.in_(keys)))
            return dict(map(tuple, found))

    def latest_start(self, period: Period = ALL_TIME) -> int | None:
        column = tables.measurements.c.started_ms
        with self._engine.connect() as connection:
            latest: int | None = connection.scalar(select(func.max(column)).where(*in_period(column, period)))
        return latest

    def count_untimed(self) -> int:
        with self._engine.connect() as connection:
            return connection.scalar(select(func.count()).where(tables.measurements.c.started_ms.is_(None))) or 0

    def definitions(self) -> dict[str, Definition]:
        """The metrics' definitions in the latest measuring. Empty if there has been none."""
        return _latest(self._measurings()).definitions

    def sources(self) -> dict[str, str]:
        """Hashes of the config and the files behind the latest measuring."""
        return _latest(self._measurings()).sources

    def within(self, period: Period = ALL_TIME, *, under: Mapping[str, Definition] | None = None) -> Iterator[Measured]:
        """Yield the stored runs of a period, in no set order.

        A value counts as missing unless it was made `under` these definitions, which by default are the latest.
        """
        table = tables.measurements
        measurings = self._measurings()
        latest = under or _latest(measurings).definitions
        outdated = {
            key: [name for name, each in latest.items() if name not in own or own[name].version != each.version]
            for key, (own, *_) in measurings.items()
        }
        implied = {
            name: meaning
            for key, each in measurings.items()
            for name, meaning in each.implied.items()
            if name not in outdated[key]
        }
        query = select_bodies(
            table, self._engine.dialect.name, table.c.trace_hash, table.c.started_ms, table.c.measuring
        )
        query = query.where(*in_period(table.c.started_ms, period)).execution_options(yield_per=_ROWS_AT_ONCE)
        with self._engine.connect() as connection:
            for row in connection.execute(query):
                run = read_row(self._engine, table, row, partial(_run_of, row))
                for name in outdated.get(row.measuring, latest):
                    run.values.pop(name, None)
                    run.missing[name] = OTHER_SETTINGS
                for name, (reason, value) in implied.items():
                    if run.missing.get(name) == reason:
                        del run.missing[name]
                        run.values[name] = Value(value)
                yield run

    def _measurings(self) -> dict[str, _Measuring]:
        table = tables.measurings
        with self._engine.connect() as connection:
            rows = connection.execute(select_bodies(table, connection.dialect.name).order_by(table.c.number))
            return {row.key: read_row(self._engine, table, row, _measuring_of) for row in rows}


def _run_of(row: Any, body: dict[str, Any]) -> Measured:
    key, content, started, *_ = row
    run = Measured(key=key, hash=content, started_at=None if started is None else moment_at(started), **body)
    run.values = {name: Value(*value) for name, value in run.values.items()}
    return run


def _measuring_of(body: dict[str, Any]) -> _Measuring:
    definitions = {name: Definition(**each) for name, each in body["definitions"].items()}
    return _Measuring(definitions, body["sources"], body["implied"])


def _latest(measurings: dict[str, _Measuring]) -> _Measuring:
    return next(reversed(measurings.values()), _Measuring({}, {}, {}))


def in_period(column: Column[Any], period: Period) -> list[ColumnElement[bool]]:
    since, until = (milliseconds(end) for end in period)
    return [*([] if since is None else [column >= since]), *([] if until is None else [column < until])]
