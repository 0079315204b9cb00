"""One metric's values, in order of the runs' own time."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kappaloop.core.measurement import Definition, Value, is_error, is_unmeasured

TimeSpan = tuple[int, int]
JUDGE_CHANGED = "the judge had changed"
_TIME = attrgetter("time")


class Point(NamedTuple):
    """One run's value of a metric.

    With no `value` it has a `reason`, which is an error or else means that the metric does not apply.
    """

    time: int
    id: str
    group: str | None
    value: Value | None
    reason: str | None = None
    agent_version: str | None = None


@dataclass(frozen=True)
class Series:
    definition: Definition
    points: Sequence[Point]

    def between(self, start: int, end: int) -> "Series":
        first, last = (bisect_left(self.points, each, key=_TIME) for each in (start, end))
        return replace(self, points=self.points[first:last])

    def without(self, spans: Iterable[TimeSpan]) -> "Series":
        kept = self.points
        for start, end in spans:
            first, last = (bisect_left(kept, each, key=_TIME) for each in (start, end))
            kept = [*kept[:first], *kept[last:]] if first < last else kept
        return replace(self, points=kept)

    def doubting(self, suspect: Sequence[TimeSpan]) -> "Series":
        """The series, with the values from the `suspect` times marked as missing.

        What a changed judge said of a run says nothing of the agent. The run is still counted.
        """
        if not suspect:
            return self
        points = [
            each._replace(value=None, reason=JUDGE_CHANGED)
            if each.value and any(start <= each.time < end for start, end in suspect)
            else each
            for each in self.points
        ]
        return replace(self, points=points)

    @cached_property
    def numbers(self) -> list[tuple[Point, float]]:
        """Each run that has a value of its own."""
        return [(each, each.value.total / each.value.over) for each in self.points if each.value and each.value.over]

    @property
    def errors(self) -> int:
        return sum(is_error(each.reason) for each in self.points)

    @property
    def why_unmeasured(self) -> str | None:
        """Why no run has a value, if that is because nothing measured the runs. Otherwise None."""
        if any(each.value for each in self.points):
            return None
        return next((each.reason for each in self.points if is_unmeasured(each.reason)), None)

    @property
    def value(self) -> float | None:
        """The metric over all the points, worked out as a summary does it."""
        values = [each.value for each in self.points if each.value]
        if values and self.definition.quantile is not None:
            return float(np.quantile([x for each in values for x in each.samples], self.definition.quantile))
        over = sum(each.over for each in values)
        return sum(each.total for each in values) / over if over else None

    @cached_property
    def units(self) -> NDArray[np.float64]:
        """Independent values: each group's mean, and each other run's own."""
        groups = defaultdict(list)
        for index, (point, number) in enumerate(self.numbers):
            groups[point.group or index].append(number)
        return np.array([sum(each) / len(each) for each in groups.values()])

    def worst(self, count: int) -> list[str]:
        """The ids of up to `count` of the worst runs, leaving out any that is as good as the best."""
        sign = 1 if self.definition.better == "higher" else -1
        ranked = sorted(self.numbers, key=lambda entry: sign * entry[1])
        best = (self.definition.ceiling if sign == 1 else 0) if len({x for _, x in ranked}) < 2 else ranked[-1][1]
        return [point.id for point, number in ranked[:count] if number != best]
