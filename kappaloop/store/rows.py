"""Reading the JSON in rows, so that a damaged one is named."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy import Engine, LargeBinary, Select, Table, cast, select

from kappaloop.core.errors import InputError, excerpt

_Value = TypeVar("_Value")


def select_bodies(table: Table, dialect: str, *more: Any) -> Select[Any]:
    """Select the key's columns, any `more`, and last the body."""
    # SQLite's driver would fail on a damaged byte before the row is known.
    body = cast(table.c.body, LargeBinary) if dialect == "sqlite" else table.c.body
    return select(*table.primary_key, *more, body)


def read_row(engine: Engine, table: Table, row: Any, build: Callable[[Any], _Value]) -> _Value:
    """Build a value from the body of a row that `select_bodies` gave."""
    try:
        return build(json.loads(row[-1]))
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        key = ", ".join(
            f"{column.name} {excerpt(value, 200)}" for column, value in zip(table.primary_key, row, strict=False)
        )
        raise InputError(
            f"The store {engine.get_execution_options()['location']} cannot be used: in the table {table.name}, "
            f"the row with {key} is damaged. Restore the store from a backup, or delete that row."
        ) from None
