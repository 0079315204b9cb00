"""Find where a metric changed for the worse, with no rule of the monitor's to say where to look."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kappaloop.core.measurement import Definition
from kappaloop.core.period import moment_at
from kappaloop.core.probe import SIGNIFICANCE
from kappaloop.metrics.differences import Entries, above, change_between
from kappaloop.metrics.summary import Figure
from kappaloop.monitoring.drift import Detector
from kappaloop.monitoring.series import Series
from kappaloop.workflows.measure.timeline import column_of, figure_of

_EXAMPLES = 3
_FEWEST_RUNS = 5


class Watched(NamedTuple):
    """A series to search, with the conditions that chose its runs, and the starts of its steps."""

    metric: str
    where: Mapping[str, str]
    series: Series
    starts: Sequence[int]

    @property
    def can_show_a_fall(self) -> bool:
        """Whether some step has enough runs with a value both before it and from it on."""
        times = [point.time for point in self.series.points if point.value]
        if len(times) < 2 * _FEWEST_RUNS or len(self.starts) < 2:
            return False
        return any(times[_FEWEST_RUNS - 1] < start <= times[-_FEWEST_RUNS] for start in self.starts)


@dataclass(frozen=True, kw_only=True)
class Fall:
    """A change for the worse from the time `at` on. `versions` are the agent's that began then."""

    metric: str
    where: Mapping[str, str]
    at: int
    before: Figure
    after: Figure
    versions: list[str]
    examples: list[str]

    def as_json(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "where": dict(self.where),
            "since": moment_at(self.at).isoformat(),
            "before": self.before.as_json(),
            "after": self.after.as_json(),
            "agent_versions": self.versions,
            "examples": self.examples,
        }


def falls_in(all_watched: Sequence[Watched]) -> list[Fall]:
    """Find the sharpest change for the worse in each series, and keep those that are clear, large and not over.

    The test allows for every step of every series that a fall could have begun at (Bonferroni).
    """
    tries = sum(len(watched.starts) for watched in all_watched)
    return [fall for watched in all_watched if (fall := _fall_in(watched, SIGNIFICANCE / max(tries, 1)))]


def _fall_in(watched: Watched, risk: float) -> Fall | None:
    definition = watched.series.definition
    points = [point for point in watched.series.points if point.value]
    if not watched.can_show_a_fall:
        return None
    entries = Entries(*column_of(Series(definition, points)).arrays)
    sizes = [len(point.value.samples) if point.value and definition.quantile else 1 for point in points]
    times = np.repeat([point.time for point in points], sizes)
    at = _sharpest(entries, times, watched.starts, definition)
    if at is None:
        return None
    change = change_between(entries.only(times < at), entries.only(times >= at), definition.quantile)
    if change is None or change.p_value >= risk or change.is_rise == (definition.better == "higher"):
        return None
    step = watched.starts[1] - watched.starts[0]
    end = points[-1].time + 1
    before, after, latest = (watched.series.between(*span) for span in ((0, at), (at, end), (end - step, end)))
    was, now, last = before.value, after.value, latest.value
    if was is None or now is None or last is None:
        return None
    sign = _worsening(definition)
    least = Detector(is_share=definition.ceiling == 1).least_change(was)
    if sign * (now - was) < least or sign * (last - was) < least / 2:
        return None
    first_seen = {point.agent_version: point.time for point in reversed(watched.series.points)}
    # A version that was there from the first run did not begin in this time.
    near = range(max(at - step, points[0].time + 1), at + step)
    versions = [name for name, time in first_seen.items() if name and time in near]
    return Fall(
        metric=watched.metric,
        where=watched.where,
        at=at,
        before=figure_of(before),
        after=figure_of(after),
        versions=versions[:_EXAMPLES],
        examples=after.worst(_EXAMPLES),
    )


def _sharpest(entries: Entries, times: np.ndarray, starts: Sequence[int], definition: Definition) -> int | None:
    """The start of a step that best divides the entries into better ones and then worse ones, by least squares."""
    totals = entries.totals
    if definition.quantile is not None:
        totals = above(totals, float(np.quantile(totals, definition.quantile)))
    counts = np.searchsorted(times, starts)
    total, over = (np.concatenate([[0], np.cumsum(each)]) for each in (totals, entries.overs))
    has_both_sides = (np.minimum(counts, len(times) - counts) >= _FEWEST_RUNS) & (over[counts] > 0)
    usable = np.flatnonzero(has_both_sides & (over[counts] < over[-1]))
    if not len(usable):
        return None
    total_before, over_before = total[counts[usable]], over[counts[usable]]
    over_after = over[-1] - over_before
    rise = (total[-1] - total_before) / over_after - total_before / over_before
    sharpness = _worsening(definition) * rise * np.sqrt(over_before * over_after)
    # Steps with no runs tie, and the last of them is where the worse runs begin.
    return starts[int(usable[::-1][sharpness[::-1].argmax()])]


def _worsening(definition: Definition) -> int:
    """The sign of a change for the worse."""
    return -1 if definition.better == "higher" else 1
