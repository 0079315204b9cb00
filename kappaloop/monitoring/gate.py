"""Whether an estimate clears a bar, and what it would take to know."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from kappaloop.core.estimate import Estimate

Result = Literal["pass", "fail", "inconclusive"]
_RETRY = "A new run asks again where a model failed."
# The forecasts are of an interval that just clears the bar, so they get some room.
_ROOM = 1.25
_MOST_TIMES = 100
_TIMES = (1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 48)
_LABEL_COUNTS = (40, 60, 80, 120, 160, 240, 320, 480, 640, 1000, 2000)


@dataclass(frozen=True, kw_only=True)
class Standards:
    """The least evidence that a gate needs before anything can pass."""

    min_traces: int = 10
    min_applicable: float = 0.5
    max_errors: float = 0.1


class Coverage(NamedTuple):
    """How many of the `runs` have a value, and how many have an error.

    `reason` is the commonest cause of a missing value, and `error` is the commonest error.
    """

    runs: int
    scored: int
    errors: int = 0
    reason: str = ""
    error: str = ""

    @property
    def error_share(self) -> float:
        return self.errors / max(self.errors + self.scored, 1)

    def is_thin(self, standards: Standards) -> bool:
        return not self.scored or self.scored < standards.min_applicable * self.runs

    def has_many_errors(self, standards: Standards) -> bool:
        return self.errors > standards.max_errors * (self.errors + self.scored)

    def shortfall(self, standards: Standards) -> str | None:
        if self.has_many_errors(standards):
            return (
                f"{self.errors:,} of {self.errors + self.scored:,} results are errors. For most, {self.error}. {_RETRY}"
            )
        if self.is_thin(standards):
            return f"Only {self.scored:,} of {self.runs:,} runs have a value. For most of the rest, {self.reason}."
        if self.scored < standards.min_traces:
            return f"Only {self.scored} runs have a value, and a gate takes {standards.min_traces}."
        return None


class More(NamedTuple):
    """How much more data would settle an open result, if the estimate holds.

    There are three ways: further `traces` alone, further `labels` alone, or `both` together.
    """

    traces: int | None = None
    labels: int | None = None
    both: tuple[int, int] | None = None
    on_each_side: bool = False

    def __str__(self) -> str:
        ways = [f"{count:,} more {name}" for name, count in (("traces", self.traces), ("labels", self.labels)) if count]
        if self.both and len(ways) < 2:
            ways.append("{:,} more traces and {:,} more labels".format(*self.both))
        if not ways:
            return "It is too near the bar for more data to settle."
        where = " on each side" if self.on_each_side else ""
        return f"If the estimate holds, about {', or '.join(way + where for way in ways)} would settle it."


def against_bar(estimate: Estimate, bar: float, *, at_least: bool) -> Result:
    if estimate.low is None or estimate.high is None:
        return "inconclusive"
    worst, best = (estimate.low - bar, estimate.high - bar) if at_least else (bar - estimate.high, bar - estimate.low)
    return "pass" if worst >= 0 else "fail" if best < 0 else "inconclusive"


def against_baseline(gain: Estimate, margin: float) -> Result:
    """Decide whether a change from the baseline passes, fails or is inconclusive.

    It passes if it is surely no worse than the margin. It fails if it is surely worse than the baseline, and probably
    by more than the margin.
    """
    if gain.value is not None and gain.high is not None and gain.high < 0 and gain.value < -margin:
        return "fail"
    return against_bar(gain, -margin, at_least=True)


def more_traces(estimate: Estimate, bar: float, runs: int) -> More:
    """How many more traces would put the whole interval on one side of the bar.

    An interval narrows with the square root of the number of runs.
    """
    if estimate.value is None or estimate.low is None or estimate.high is None or estimate.value == bar:
        return More()
    reach = estimate.value - estimate.low if estimate.value > bar else estimate.high - estimate.value
    return More(traces=_further(runs, (reach / abs(estimate.value - bar)) ** 2))


def more_until(settles: Callable[[int, int], bool], runs: int) -> More:
    """The fewest further traces, labels or both with which `settles(traces, labels)` is true.

    Each is tried with some room, since a result that only just settles would as often not.
    """

    def is_enough(traces: int, labels: int) -> bool:
        return settles(round(traces / _ROOM), round(labels / _ROOM))

    trace_counts = [_further(runs, times) or 0 for times in _TIMES]
    # With few runs, the first pairs all ask for more labels than there would be runs to label.
    both = [*zip(trace_counts, _LABEL_COUNTS, strict=True), *zip(_LABEL_COUNTS, _LABEL_COUNTS, strict=True)]
    return More(
        traces=next((count for count in trace_counts if is_enough(count, 0)), None),
        labels=next((count for count in _LABEL_COUNTS if is_enough(0, count)), None),
        both=next((counts for counts in both if is_enough(*counts)), None),
    )


def _further(count: int, times: float) -> int | None:
    """How many to add to `count` to have `times` as many, with some room, and rounded up to two figures.

    Returns None if `times` is too large to be worth suggesting.
    """
    if times > _MOST_TIMES:
        return None
    more = max(count * (max(times, 1) * _ROOM - 1), 1)
    step = 10 ** max(0, int(math.log10(more)) - 1)
    return int(math.ceil(more / step) * step)
