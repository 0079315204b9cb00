"""Look for drift over time in a column of a table, or in a stored metric."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kappaloop.core.errors import InputError
from kappaloop.core.measurement import Definition, Direction, Value
from kappaloop.core.period import Period, length_of, moment_at
from kappaloop.files.cells import identifier
from kappaloop.files.table import read_table
from kappaloop.files.times import read_times
from kappaloop.metrics.catalogue import METRICS
from kappaloop.monitoring.drift import Method
from kappaloop.monitoring.readings import detector_for
from kappaloop.monitoring.scan import Scan, scan
from kappaloop.monitoring.series import Point, Series
from kappaloop.workflows.measure.timeline import Timeline, Wanted, require_own_values


@dataclass(frozen=True, kw_only=True)
class DriftOptions:
    """How to look for drift. `window` is a number of points, or a length of time."""

    method: Method = "t-test"
    min_change: float | None = None
    baseline: int | None = None
    window: str | None = None


@dataclass(frozen=True, kw_only=True)
class Drift:
    """The result of looking for drift in one series. `is_timed` is False if its times are plain numbers."""

    name: str
    better: Direction
    method: Method
    found: Scan
    is_timed: bool
    notes: Sequence[str]

    def when(self, time: float | None) -> str | float | None:
        """Return a time as JSON shows it: in ISO format, or as the plain number that it was given as."""
        return moment_at(int(time)).isoformat() if self.is_timed and time is not None else time

    def as_json(self) -> dict[str, Any]:
        found = self.found
        return {
            "name": self.name,
            "drifted": found.drifted,
            "kind": found.kind,
            "reason": found.reason,
            "since": self.when(found.since),
            "ongoing": found.ongoing,
            "better": self.better,
            "method": self.method,
            "baseline": found.baseline and found.baseline._asdict(),
            "windows": [
                {
                    "start": self.when(window.start),
                    "end": self.when(window.end),
                    "n": window.n,
                    "mean": window.mean,
                    **window.shift._asdict(),
                }
                for window in found.windows
            ],
            "trend": found.trend and found.trend._asdict(),
            "notes": list(self.notes),
        }


def drift_of_table(
    path: Path, *, value: str, time: str, group: str | None, better: Direction | None, options: DriftOptions
) -> Drift:
    """Look for drift in a table's column. One named like a built-in metric takes that metric's unit and direction."""
    table = read_table(path, list(filter(None, [value, time, group])))
    times, is_timed = read_times(table, time)
    values = table.numbers(value)
    builtin = next((metric.definition for metric in METRICS if metric.name == identifier(value)), None)
    if builtin:
        definition = Definition("", builtin.unit, better or builtin.better)
    else:
        definition = Definition("", "number", better or "higher")
    groups = table.texts(group) if group else [""] * len(values)
    points = [
        Point(when, "", row_group, Value(number))
        for when, row_group, number in zip(times.tolist(), groups, values, strict=True)
        if not math.isnan(number)
    ]
    notes = []
    if left_out := len(values) - len(points):
        notes.append(f"Rows left out because they have no value: {left_out:,}.")
    if not (better or builtin):
        notes.append(f"Higher is taken as better for {value}. If it is not, pass --better lower.")
    return _scanned(value, Series(definition, sorted(points, key=lambda point: point.time)), options, is_timed, notes)


def drift_of_metric(timeline: Timeline, metric: str, period: Period, options: DriftOptions) -> Drift:
    """Look for drift in a stored metric. Runs that have no time, or that a changed judge scored, are left out."""
    require_own_values(timeline.scoring, metric, where="--metric")
    wanted = Wanted(metric)
    timed_runs = (run for run in timeline.runs(period) if run.started_at)
    whole = timeline.series([wanted], timed_runs)[wanted][""]
    series = whole.without(timeline.suspect(metric))
    counts = {
        "have no time": timeline.store.measurements.count_untimed(),
        "were scored while the judge had changed": len(whole.points) - len(series.points),
        "have no value": len(series.points) - len(series.numbers),
    }
    notes = [f"Runs left out because they {why}: {count:,}." for why, count in counts.items() if count]
    return _scanned(metric, series, options, True, [*timeline.scoring.notes, *notes])


def _scanned(name: str, series: Series, options: DriftOptions, is_timed: bool, notes: list[str]) -> Drift:
    size = None
    width = None
    if options.window and options.window.isdecimal() and int(options.window) > 0:
        size = int(options.window)
    elif options.window:
        try:
            width = length_of(options.window)
        except ValueError as error:
            raise InputError(f"--window: give a number of points, or {error}.") from None
        if not is_timed:
            raise InputError("--window: the time column holds plain numbers, so give a number of points.")
    detector = detector_for(series, method=options.method, min_change=options.min_change)
    found = scan(series, detector, baseline=options.baseline, size=size, width=width, is_timed=is_timed)
    return Drift(name=name, better=detector.better, method=options.method, found=found, is_timed=is_timed, notes=notes)
