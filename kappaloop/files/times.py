"""A table's column of times."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from kappaloop.core.errors import excerpt
from kappaloop.files import cells
from kappaloop.files.table import Table

# Counts since 1970 in seconds, milliseconds, microseconds and nanoseconds pass these sizes in 1973.
_MILLISECONDS_PER_UNIT = {1e17: 1e-6, 1e14: 1e-3, 1e11: 1.0, 1e8: 1000.0}
_COMPACT_FORMS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def read_times(table: Table, column: str) -> tuple[NDArray[np.float64], bool]:
    """Read a column of times, and tell whether they are real times.

    Real times come as milliseconds since 1970, and one with no zone is in UTC. Small numbers only give an order, so
    they come back as they are, with False.
    """
    texts = table.texts(column)
    if (empty := next((row for row, text in enumerate(texts) if cells.is_missing(text)), None)) is not None:
        raise table.error(empty, column, "the time is missing. Fill it in, or delete the row.")
    if form := _COMPACT_FORMS.get(len(texts[0])):
        is_compact = all(len(text) == len(texts[0]) and text.isdecimal() and text[:2] in ("19", "20") for text in texts)
        if is_compact and not np.isnan(moments := _parsed(texts, form)).any():
            return moments, True
    if cells.number(texts[0]) is not None:
        numbers = np.array(table.numbers(column))
        scale = next((scale for least, scale in _MILLISECONDS_PER_UNIT.items() if numbers.min() >= least), None)
        return numbers * (scale or 1), scale is not None
    readings = [_parsed(texts, "ISO8601")]
    if np.isnan(readings[0]).any() and not texts[0][:4].isdecimal():
        with warnings.catch_warnings(action="ignore"):
            forms = {guess_datetime_format(texts[0], dayfirst=first) for first in (False, True)}
        readings += [_parsed(texts, form) for form in forms if form]
    whole = [each for each in readings if not np.isnan(each).any()]
    if not whole:
        row = max(int(np.isnan(each).argmax()) for each in readings)
        raise table.error(row, column, f"{excerpt(texts[row])} is not a time. Write it as 2026-01-31T09:00:00Z.")
    if len(differing := np.flatnonzero(whole[0] != whole[-1])):
        problem = f"in {excerpt(texts[differing[0]])} the day or the month could come first. Write it as 2026-01-31."
        raise table.error(int(differing[0]), column, problem)
    return whole[0], True


def _parsed(texts: list[str], form: str) -> NDArray[np.float64]:
    moments = pd.to_datetime([text.removesuffix(" UTC") for text in texts], format=form, utc=True, errors="coerce")
    return np.array((moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(milliseconds=1), dtype=float)
