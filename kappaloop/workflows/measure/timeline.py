"""Read stored metrics and verdicts as time series, ordered by when each run started."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

from kappaloop.core.errors import InputError
from kappaloop.core.measurement import Definition, Measured
from kappaloop.core.notes import NO_VALUE
from kappaloop.core.period import Period, milliseconds, window_start
from kappaloop.core.progress import OnStatus
from kappaloop.core.trace import Trace
from kappaloop.files.spool import batches
from kappaloop.metrics.columns import Column
from kappaloop.metrics.measuring import key_of
from kappaloop.metrics.summary import Figure
from kappaloop.monitoring.judge_drift import Watch
from kappaloop.monitoring.series import Point, Series, TimeSpan
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.measure.run import RUNS_AT_ONCE, Scoring, changes_since, measurer_of, measuring, saved
from kappaloop.workflows.saved_judge.saved import suspect_times
from kappaloop.workflows.workspace import Workspace


class Wanted(NamedTuple):
    """A request for one metric's series.

    `where` keeps only the runs whose facets have these values. `by` asks for a series for each value of that key.
    """

    metric: str
    where: tuple[tuple[str, str], ...] = ()
    by: str | None = None

    @classmethod
    def of(cls, metric: str, where: Mapping[str, str], by: str | None = None) -> "Wanted":
        return cls(metric, tuple(where.items()), by)

    def admits(self, run: Measured) -> bool:
        return all(run.facets.get(key) == value for key, value in self.where)


@dataclass(frozen=True)
class Timeline:
    """An open store, from which measured runs are read with their verdicts and scores added."""

    workspace: Workspace
    store: Store
    scoring: Scoring

    def runs(self, period: Period, on_status: OnStatus = lambda text: None) -> Iterator[Measured]:
        for count, run in enumerate(self.scoring.apply(self.store.measurements.within(period), self.store)):
            if count % RUNS_AT_ONCE == 0:
                on_status(f"Reading the store: {count:,} runs")
            yield run

    def suspect(self, metric: str) -> list[TimeSpan]:
        """Return the periods in which a judge that the metric depends on had changed."""
        return suspect_times(self.scoring.judges_behind(metric), self.store.monitor_records.all(Watch))

    def series(self, wanted: Iterable[Wanted], runs: Iterable[Measured]) -> dict[Wanted, dict[str, Series]]:
        """Build the wanted series from the runs, as `collect` does."""
        return collect(wanted, runs, self.scoring.definitions)


def collect(
    wanted: Iterable[Wanted], runs: Iterable[Measured], definitions: Mapping[str, Definition]
) -> dict[Wanted, dict[str, Series]]:
    """Build all the wanted series in one pass over the runs.

    Each request gets a series for each value of its `by`. Without `by` it gets one series, under the empty name.
    """
    points: dict[Wanted, dict[str, list[Point]]] = {request: {} if request.by else {"": []} for request in wanted}
    for run in runs:
        time = milliseconds(run.started_at) or 0
        for request, parts in points.items():
            if not request.where or request.admits(run):
                part = run.facets.get(request.by, NO_VALUE) if request.by else ""
                value = run.values.get(request.metric)
                point = Point(time, run.id, run.group, value, run.missing.get(request.metric), run.agent_version)
                parts.setdefault(part, []).append(point)
    order = attrgetter("time", "id")
    return {
        request: {
            part: Series(definitions[request.metric], sorted(part_points, key=order))
            for part, part_points in parts.items()
        }
        for request, parts in points.items()
    }


@contextmanager
def open_timeline(workspace: Workspace, on_status: OnStatus = lambda text: None) -> Iterator[Timeline]:
    """Open the project's store for reading over time, after measuring any traces that were only swept."""
    with open_store(workspace.store_path) as store:
        measure_swept(workspace, store, on_status)
        definitions = store.measurements.definitions() or measurer_of(workspace).definitions
        yield Timeline(workspace, store, Scoring.of(workspace, store, definitions))


def measure_swept(workspace: Workspace, store: Store, on_status: OnStatus = lambda text: None) -> None:
    """Measure and store the traces that so far were only swept. Putting it off until now keeps sweeps quick."""
    store = store.for_derived_rows()
    ids = list[str]()

    def lacking() -> Iterator[Trace]:
        for batch in batches(store.unmeasured_traces(), RUNS_AT_ONCE):
            on_status(f"Reading swept traces: {len(ids):,}")
            ids.extend(trace.id for trace in batch)
            keys = list(map(key_of, batch))
            stored = store.measurements.hashes(keys)
            yield from (trace for trace, key in zip(batch, keys, strict=True) if stored.get(key) != trace.hash)

    traces = lacking()
    if first := next(traces, None):
        # The flags that `kappaloop metrics` was given are unknown here, and what it stored with them must stay
        # readable. So this measurer's definitions take over only if there are none yet, or the project has changed.
        measurer = measurer_of(workspace)
        sources = store.measurements.sources()
        in_force = not sources or bool(changes_since(workspace, sources))
        with measuring(measurer, chain([first], traces), on_status) as runs:
            for _ in saved(runs, measurer, store, in_force=in_force):
                pass
    store.mark_measured(ids)


def column_of(series: Series) -> Column:
    """Turn a series into a column, from which an estimate and its interval can be worked out."""
    column = Column(series.definition)
    groups = dict[str, int]()
    for index, point in enumerate(series.points):
        # A run with no group is a group by itself. Negative numbers keep those apart from the named groups.
        group = groups.setdefault(point.group, len(groups)) if point.group else -1 - index
        column.add(point.value, point.reason, group, point.agent_version)
    return column


def figure_of(series: Series) -> Figure:
    return Figure.of(column_of(series))


def figures_by_window(series: Series, width: int) -> dict[int, Figure]:
    """Return a figure for each window of `width` milliseconds that has a run, by the window's start."""
    windows = groupby(series.points, key=lambda point: window_start(point.time, width))
    return {start: figure_of(Series(series.definition, list(points))) for start, points in windows}


def require_own_values(scoring: Scoring, metric: str, *, where: object) -> None:
    """Refuse a metric that has a value only for a set of runs, and none for a single run."""
    definition = scoring.definition(metric, where=where)
    if definition.summary_only and definition.unit != "share":
        raise InputError(
            f"{where}: {metric} has no value for a single run. Use it in a threshold rule, or name another."
        )


def headline_metrics(scoring: Scoring) -> Sequence[str]:
    """Return the metrics that are shown when the user names none."""
    usual = ("score", "success", "plan_present", "tool_f1", "loop_rate", "error_rate", "safety_rate", "escalation_rate")
    return [*scoring.judges, *usual, "duration_p95", "cost"]
