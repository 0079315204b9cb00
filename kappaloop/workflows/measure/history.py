"""Report how some metrics changed over time: window by window, overall, and in the latest runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from heapq import heappush, heappushpop
from typing import Any

from kappaloop.core.errors import InputError, suggest
from kappaloop.core.measurement import Measured
from kappaloop.core.period import DAY, Period, milliseconds, moment_at
from kappaloop.core.progress import OnStatus
from kappaloop.metrics.summary import Figure
from kappaloop.workflows.measure.summary import Row
from kappaloop.workflows.measure.timeline import Timeline, Wanted, figure_of, figures_by_window, headline_metrics


@dataclass(frozen=True, kw_only=True)
class HistoryReport:
    """The history of some metrics over a period.

    `windows` holds each metric's figures by the start of the window. `recent` lists the latest runs, newest first.
    """

    summary: dict[str, Figure]
    windows: dict[str, dict[int, Figure]]
    recent: list[Row]
    notes: list[str]

    def window_rows(self) -> list[Row]:
        return [
            {"start": moment_at(start).isoformat(), "metric": name, **_cells(figure)}
            for name, figures in self.windows.items()
            for start, figure in figures.items()
        ]

    def summary_rows(self) -> list[Row]:
        return [{"metric": name, **_cells(figure)} for name, figure in self.summary.items()]

    def as_json(self) -> dict[str, Any]:
        summary = {name: figure.as_json() for name, figure in self.summary.items()}
        return {"summary": summary, "daily": self.window_rows(), "recent": self.recent, "notes": self.notes}


def history_of(
    timeline: Timeline,
    metrics: Sequence[str],
    period: Period,
    *,
    where: Mapping[str, str],
    every: int = DAY,
    recent: int = 10,
    on_status: OnStatus = lambda text: None,
) -> HistoryReport:
    """Report the history of `metrics`. If none is named, report the headline metrics that have a value or an error."""
    scoring = timeline.scoring
    newest = list[tuple[int, str, Measured]]()  # A heap, so that the oldest of them is the one to drop.
    keys = set[str]()
    for name in metrics:
        scoring.definition(name, where="--metric")
    wanted = [Wanted.of(name, where) for name in dict.fromkeys(metrics or headline_metrics(scoring))]

    def timed() -> Iterator[Measured]:
        """Yield the matching runs that have a time. On the way, collect the newest of them and every run's keys."""
        for run in timeline.runs(period, on_status):
            keys.update(run.facets)
            if run.started_at and wanted[0].admits(run):
                keep = heappush if len(newest) < recent else heappushpop
                keep(newest, (milliseconds(run.started_at), run.key, run))
                yield run

    series = {
        request.metric: parts[""].doubting(timeline.suspect(request.metric))
        for request, parts in timeline.series(wanted, timed()).items()
    }
    if keys and (unknown := sorted(where.keys() - keys)):
        raise InputError(f"No run in that period has the key {unknown[0]!r}. {suggest(unknown[0], sorted(keys))}")
    notes = list(scoring.notes)
    if not series[wanted[0].metric].points:
        notes.append("No stored run has a start time in this period and matches the filters.")
    if not metrics:
        series = {name: each for name, each in series.items() if each.errors or each.value is not None}
    if untimed := timeline.store.measurements.count_untimed():
        notes.append(f"Runs left out because they have no time: {untimed:,}. `kappaloop metrics` includes them.")
    if scoring.judges.keys() & series.keys():
        notes.append("A judge's pass rate here is raw: its own view, not corrected for its errors.")
    per_run = [name for name, each in series.items() if not each.definition.summary_only]
    return HistoryReport(
        summary={name: figure_of(each) for name, each in series.items()},
        windows={name: figures_by_window(each, every) for name, each in series.items()},
        recent=[
            {"started_at": moment_at(time).isoformat(), "id": run.id, **{name: run.number(name) for name in per_run}}
            for time, _, run in sorted(newest, reverse=True)
        ],
        notes=notes,
    )


def _cells(figure: Figure) -> Row:
    ends = {name: getattr(figure.estimate, name) for name in ("value", "low", "high")}
    return {**ends, "runs": figure.runs, "missing": sum(figure.missing.values())}
