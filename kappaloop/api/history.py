"""The store's history, for use from Python."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

import pandas as pd

from kappaloop.core.arguments import CountOrZero, PathLike, checks_arguments
from kappaloop.core.period import given_length, given_period
from kappaloop.workflows.measure.history import history_of
from kappaloop.workflows.measure.summary import Row
from kappaloop.workflows.measure.timeline import open_timeline
from kappaloop.workflows.workspace import Workspace

_FIGURE = ["metric", "value", "low", "high", "runs", "missing"]


@dataclass(frozen=True)
class History:
    """Stored metrics over time, as `history` returns them."""

    daily: pd.DataFrame
    """A row for each metric and window, with `start`, `metric`, `value`, `low`, `high`, `runs` and `missing`."""
    summary: pd.DataFrame
    """The same figures for the whole period, indexed by metric."""
    recent: pd.DataFrame
    """A row for each of the latest runs."""
    notes: list[str]
    """What a reader should know, such as which runs were left out."""


@checks_arguments
def history(
    *metrics: str,
    since: str | date | datetime | None = None,
    until: str | date | datetime | None = None,
    last: str | None = None,
    every: str = "1d",
    recent: CountOrZero = 100,
    where: Mapping[str, str] | None = None,
    folder: PathLike = ".",
    store: PathLike | None = None,
) -> History:
    """Read stored metrics by each run's own time, in UTC, as `kappaloop history` does.

    Example:
        history("judge.plan_quality", last="7d").daily.plot(x="start", y="value")
    """
    period = given_period(since, until, last)
    width = given_length(every, "every")
    with open_timeline(Workspace.at(Path(folder), store=store)) as timeline:
        found = history_of(timeline, metrics, period, where=where or {}, every=width, recent=recent)
    own = [name for name, each in found.summary.items() if not each.definition.summary_only]
    return History(
        daily=_frame(found.window_rows(), ["start", *_FIGURE], _FIGURE[1:4]),
        summary=_frame(found.summary_rows(), _FIGURE, _FIGURE[1:4]).set_index("metric"),
        recent=_frame(found.recent, ["started_at", "id", *own], own),
        notes=found.notes,
    )


def _frame(rows: list[Row], names: list[str], numbers: list[str]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=names).astype(dict.fromkeys(numbers, float))
    if (first := names[0]).startswith("start"):
        frame[first] = pd.to_datetime(frame[first], utc=True, format="ISO8601")
    return frame
