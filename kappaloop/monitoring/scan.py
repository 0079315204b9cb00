"""A whole series searched for drift: its start is the baseline, and the rest is cut into windows."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import Literal

import numpy as np

from kappaloop.core.period import DAY, window_start
from kappaloop.monitoring.drift import LEAST_BASELINE, Baseline, Detector, Shift
from kappaloop.monitoring.series import Point, Series

_USUAL_BASELINE = 1000
_USUAL_WINDOW = 100
_LEAST_WINDOW = 10
_MOST_WINDOWS = 30
_TREND_PARTS = 20
_LEAST_FOR_A_DAY = 50
# Strict, since it is a further chance of a false alarm.
_EARLY_P = 0.0002


@dataclass(frozen=True)
class Window:
    """One window of a scan, with its test against the baseline.

    `start` and `end` are the times of its first and last points.
    """

    start: float
    end: float
    n: int
    mean: float
    shift: Shift


@dataclass(frozen=True, kw_only=True)
class Scan:
    """What a search of a whole series for drift found.

    `drifted` is None where there are too few points for an answer, and `reason` then says so.
    """

    drifted: bool | None
    reason: str
    kind: Literal["step", "trend"] | None = None
    since: float | None = None
    ongoing: bool = False
    baseline: Baseline | None = None
    windows: list[Window] = field(default_factory=list)
    trend: Shift | None = None


def scan(
    series: Series,
    detector: Detector,
    *,
    baseline: int | None = None,
    size: int | None = None,
    width: int | None = None,
    is_timed: bool = True,
) -> Scan:
    """Search a series for a step or a trend for the worse, with its start as the baseline.

    `baseline` and `size` count points, and `width` is a length of time. Any that is not given is chosen to suit the
    series.
    """
    series = replace(series, points=[point for point, _ in series.numbers])
    total = len(series.points)
    times = [point.time for point in series.points]
    if is_timed and not (size or width) and _has_full_days(times):
        width = DAY
    cut = _after(times, baseline) if baseline else _usual_cut(series, times, detector, width)
    before = _part(series, 0, cut)
    rest = _part(series, cut, total)
    if len(before.units) < LEAST_BASELINE:
        lack = f"A baseline takes {LEAST_BASELINE} independent points, and this one has {len(before.units)}."
        return Scan(drifted=None, reason=lack)
    level = Baseline.of(before.units)
    parts = list(_merged(_windows(rest, size, width), min(size or _LEAST_WINDOW, _LEAST_WINDOW)))
    if len(parts) < detector.windows_in_a_row:
        wanted = f"{detector.windows_in_a_row} windows of at least {_LEAST_WINDOW} points"
        lack = f"The test takes {wanted} after the {cut:,} baseline points, and there are {len(parts)}."
        return Scan(drifted=None, reason=lack, baseline=level)
    windows = [
        Window(p.points[0].time, p.points[-1].time, len(p.units), float(p.units.mean()), detector.step(level, p.units))
        for p in parts
    ]
    pieces = list(_cut(series, np.linspace(0, total, _TREND_PARTS + 1).astype(int)[1:].tolist()))
    trend = detector.trend(range(len(pieces)), [float(piece.units.mean()) for piece in pieces])
    found = Scan(drifted=False, reason="", baseline=level, windows=windows, trend=trend)
    streaks = [list(run) for is_breach, run in groupby(windows, key=lambda each: each.shift.is_breach) if is_breach]
    is_ongoing = not all(detector.has_recovered(level, part.units) for part in parts[-detector.windows_in_a_row :])
    if first := next((each for each in streaks if len(each) >= detector.windows_in_a_row), None):
        mean = np.average([each.mean for each in first], weights=[each.n for each in first])
        reason = f"The mean went from {level.mean:.3g} to {mean:.3g}. Windows in a row: {len(first)}."
        reason += "" if is_ongoing else " It has since come back."
        return replace(found, drifted=True, kind="step", reason=reason, since=first[0].start, ongoing=is_ongoing)
    if trend and trend.is_breach:
        reason = f"The values have grown steadily worse, by {trend.worse_by:.3g} over the whole series."
        return replace(found, drifted=True, kind="trend", reason=reason, ongoing=is_ongoing)
    if windows[-1].shift.is_breach:
        return replace(found, reason="The last window is worse than the baseline. One more like it would be drift.")
    return replace(found, reason=f"There is no lasting change for the worse from the baseline's {level.mean:.3g}.")


def _usual_cut(series: Series, times: list[int], detector: Detector, width: int | None) -> int:
    """The number of points to use as the baseline when none is given.

    A long baseline gives more power, so it is cut short only if the change lies within it.
    """
    least, usual = (_after(times, n, width) for n in (LEAST_BASELINE, min(len(times) // 2, _USUAL_BASELINE)))
    first = _part(series, 0, least).units
    later = _part(series, least, usual).units
    if len(first) < LEAST_BASELINE or len(later) < _LEAST_WINDOW:
        return max(least, usual)
    shift = detector.step(Baseline.of(first), later)
    return least if shift.is_breach and shift.p_value < _EARLY_P else usual


def _after(times: list[int], count: int, width: int | None = None) -> int:
    """The first place to cut after `count` points that keeps points with the same time together.

    With `width`, it keeps a whole window together. The order of the points within one time or window means nothing.
    """
    if not 0 < count <= len(times):
        return count
    last = times[count - 1]
    return bisect_left(times, window_start(last, width) + width) if width else bisect_right(times, last)


def _cut(series: Series, ends: Iterable[int]) -> Iterator[Series]:
    times = [point.time for point in series.points]
    return (_part(series, *each) for each in pairwise(sorted({0, *(_after(times, end) for end in ends)})))


def _merged(windows: Iterable[Series], least: int) -> Iterator[Series]:
    """Yield the windows, joining each one that has too few points to the next."""
    held: list[Point] = []
    for window in windows:
        if len((joined := replace(window, points=[*held, *window.points])).units) >= least:
            held = []
            yield joined
        else:
            held += window.points


def _part(series: Series, first: int, last: int) -> Series:
    return replace(series, points=series.points[first:last])


def _has_full_days(times: list[int]) -> bool:
    counts = np.unique(np.array(times) // DAY, return_counts=True)[1]
    return len(counts) >= 6 and bool(np.median(counts) >= _LEAST_FOR_A_DAY)


def _windows(series: Series, size: int | None, width: int | None) -> Iterator[Series]:
    if width:
        for _, points in groupby(series.points, key=lambda point: window_start(point.time, width)):
            yield replace(series, points=list(points))
        return
    count = len(series.points)
    newest = size or max(min(count // 4, _USUAL_WINDOW), _LEAST_WINDOW)
    size = size or max(newest, count // _MOST_WINDOWS)
    # Counted back from the newest point. The last two stay short, so that a long series still shows a fresh change.
    ends = [count, count - newest, *range(count - 2 * newest, size - 1, -size)]
    yield from _cut(series, (end for end in ends if end >= newest))
