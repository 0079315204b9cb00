"""Whether an estimate clears a bar, and what it would take to know."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Evidence

Result = Literal["pass", "fail", "inconclusive"]
_Z = 1.96
_RETRY = "A new run asks again where a model failed."
# The forecasts are of an interval that just clears the bar, so they get some room.
_ROOM = 1.25
_MOST_TIMES = 100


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
        return f"If the estimate holds, about {', or '.join(ways)}{where} would settle it."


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


def more_for_corrected(raw: Estimate, evidence: Evidence, bar: float) -> More:
    """How many more traces or labels would put a corrected pass rate's interval on one side of the bar.

    The corrected rate clears the bar where the judge's own rate clears bar x TPR + (1 - bar) x (1 - TNR). The variance
    of that gap has a part that more traces shrink, and a part that only more labels do.
    """
    if evidence.error_rates is None or raw.value is None or raw.low is None or raw.high is None:
        return More()
    (tpr, tpr_variance), (tnr, tnr_variance) = map(beta_moments, (evidence.error_rates.tpr, evidence.error_rates.tnr))
    allowed = ((raw.value - bar * tpr - (1 - bar) * (1 - tnr)) / _Z) ** 2
    of_traces = ((raw.high - raw.low) / (2 * _Z)) ** 2
    of_labels = bar**2 * tpr_variance + (1 - bar) ** 2 * tnr_variance

    def times(own: float, other: float) -> float:
        return own / (allowed - _ROOM * other) if allowed > _ROOM * other else math.inf

    traces, labels = (_further(count, times(of_traces + of_labels, 0)) for count in (raw.n, evidence.n))
    return More(
        traces=_further(raw.n, times(of_traces, of_labels)),
        labels=_further(evidence.n, times(of_labels, of_traces)),
        both=(traces, labels) if traces and labels else None,
    )


def corrected_change(raw: Estimate, evidence: Evidence) -> Estimate:
    """Correct a change in a judge's raw pass rate for the judge's errors.

    Those errors shrink a true change by the factor TPR + TNR - 1. That factor is itself uncertain, so each end of the
    interval uses the value of it that makes the interval widest.
    """
    if evidence.error_rates is None or raw.value is None or raw.low is None or raw.high is None:
        return raw if raw.value is None else Estimate(n=raw.n, undefined="the judge's error rates are unknown")
    (tpr, tpr_variance), (tnr, tnr_variance) = map(beta_moments, (evidence.error_rates.tpr, evidence.error_rates.tnr))
    power = tpr + tnr - 1
    reach = _Z * math.sqrt(tpr_variance + tnr_variance)
    if power <= reach:
        return Estimate(n=raw.n, undefined="the judge may be no better than chance, so its rate cannot be corrected")
    ends = [end / each for end in (raw.low, raw.high) for each in (power - reach, min(1, power + reach))]
    point = raw.value / max((evidence.tpr.value or 0) + (evidence.tnr.value or 0) - 1, power)
    value, low, high = (min(1.0, max(-1.0, each)) for each in (point, min(point, *ends), max(point, *ends)))
    return Estimate(
        value=value, low=low, high=high, n=raw.n, method=raw.method, note="assumes unchanged judge error rates"
    )


def beta_moments(shape: tuple[float, float]) -> tuple[float, float]:
    mean = shape[0] / sum(shape)
    return mean, mean * (1 - mean) / (sum(shape) + 1)


def _further(count: int, times: float) -> int | None:
    """How many to add to `count` to have `times` as many, with some room, and rounded up to two figures.

    Returns None if `times` is too large to be worth suggesting.
    """
    if times > _MOST_TIMES:
        return None
    more = max(count * (max(times, 1) * _ROOM - 1), 1)
    step = 10 ** max(0, int(math.log10(more)) - 1)
    return int(math.ceil(more / step) * step)
