"""One condition of a gate: a metric against a bar, or against the baseline's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Evidence
from kappaloop.core.measurement import Measured, Unit, Value
from kappaloop.metrics.intervals import paired_difference, unpaired_difference
from kappaloop.monitoring import gate
from kappaloop.monitoring.drift import Detector
from kappaloop.monitoring.gate import Coverage, More, Result, Standards
from kappaloop.monitoring.series import Series
from kappaloop.workflows.history import Wanted, collect, column_of
from kappaloop.workflows.judge_metrics import IN_ERROR
from kappaloop.workflows.judge_rates import corrected_rate
from kappaloop.workflows.metrics import Scoring

_EXAMPLES = 5
# For these, a run with no value is one that nobody has shown to be sound.
_NO_EXCEPTIONS = ("floors_met", "safety_rate")


@dataclass(frozen=True, kw_only=True)
class Condition:
    """`level` is the metric in these runs. `estimate` is what was tested: that, or its change from the baseline."""

    metric: str
    unit: Unit
    label: str
    requirement: str
    level: Estimate
    estimate: Estimate
    coverage: Coverage
    result: Result
    reason: str
    is_pass_rate: bool
    is_thin: bool
    examples: Sequence[str] = ()
    more: More | None = None

    def as_json(self) -> dict[str, Any]:
        runs, scored, errors, _ = self.coverage
        return {
            **{name: getattr(self, name) for name in ("metric", "label", "requirement", "result", "reason")},
            **{"level": asdict(self.level), "estimate": asdict(self.estimate), "examples": list(self.examples)},
            **{"scored": scored, "errors": errors, "not_applicable": runs - scored - errors},
            "more": self.more and self.more._asdict(),
        }


class Tester:
    def __init__(self, scoring: Scoring, runs: Sequence[Measured], standards: Standards, *, raw: bool) -> None:
        self._scoring, self._runs, self._standards, self._is_raw = scoring, runs, standards, raw

    def against_bar(self, metric: str, bar: float, *, at_least: bool) -> Condition:
        series = self._series(metric, self._runs)
        found, definition = self._described(metric, series), series.definition
        found = replace(found, requirement=f"at {'least' if at_least else 'most'} {bar:g}")
        # No interval can reach the end of the scale, so such a bar is about the runs in hand.
        is_extreme = bar == definition.ceiling if at_least else bar == 0 and definition.unit != "number"
        if is_extreme and not definition.summary_only:
            return self._in_every_run(found, series, bar)
        result, evidence = gate.against_bar(found.level, bar, at_least=at_least), self._evidence(metric)
        more = gate.more_traces(found.level, bar, found.coverage.scored)
        if evidence and found.level.value is not None:
            more = gate.more_for_corrected(column_of(series).estimate(), evidence, bar)
        reasons = {"pass": "The whole interval meets the bar.", "fail": "The whole interval misses the bar."}
        return self._settled(found, result, reasons.get(result, "The interval straddles the bar."), more)

    def against_baseline(self, metric: str, baseline: Sequence[Measured], margin: float | None) -> Condition:
        series, old = self._series(metric, self._runs), self._series(metric, baseline)
        found, definition, before = self._described(metric, series), series.definition, column_of(old).estimate()
        change = self._paired(metric, baseline) or unpaired_difference(column_of(series).estimate(), before)
        method = change.method
        if evidence := self._evidence(metric):
            change = gate.corrected_change(change, evidence)
        margin = Detector(is_share=definition.ceiling == 1, min_change=margin).least_change(before.value or 0)
        gain = change
        if (
            definition.better == "lower"
            and change.value is not None
            and change.low is not None
            and change.high is not None
        ):
            gain = replace(change, value=-change.value, low=-change.high, high=-change.low)
        label = f"{found.label}: change from the baseline" + f", {method}" * bool(method)
        requirement = f"no {'fall' if definition.better == 'higher' else 'rise'} beyond {margin:.3g}"
        found = replace(found, label=label, estimate=change, requirement=requirement)
        result = gate.against_baseline(gain, margin)
        if result == "pass" and (lack := _coverage(old).shortfall(self._standards)):
            return self._settled(found, "inconclusive", f"In the baseline: {lack}", None)
        reasons = {"pass": "It is no worse than the margin allows.", "fail": "It is worse than the baseline."}
        more = gate.more_traces(gain, -margin if (gain.value or 0) > -margin else 0, found.coverage.scored)
        return self._settled(found, result, reasons.get(result, "A change beyond the margin is not ruled out."), more)

    def _series(self, metric: str, runs: Sequence[Measured]) -> Series:
        return collect([Wanted(metric)], runs, self._scoring.definitions)[Wanted(metric)][""]

    def _evidence(self, metric: str) -> Evidence | None:
        """If the metric is a pass rate that is to be corrected."""
        judge = self._scoring.judges.get(metric)
        return judge.evidence if judge and not self._is_raw else None

    def _described(self, metric: str, series: Series) -> Condition:
        column, coverage, label = column_of(series), _coverage(series), metric
        level, is_pass_rate = column.estimate(), metric in self._scoring.judges
        if evidence := self._evidence(metric):
            passed, _, groups = column.arrays
            level = corrected_rate(evidence, passed > 0, groups, errors=coverage.errors)
        elif coverage.errors and series.definition.ceiling == 1 and level.low is not None and level.high is not None:
            known = coverage.scored / (coverage.scored + coverage.errors)
            level = replace(level, low=level.low * known, high=1 - (1 - level.high) * known)
        if is_pass_rate:
            label = f"{self._scoring.judges[metric].judge.name}, {'raw' if self._is_raw else 'corrected'} pass rate"
            level = replace(level, note="raw: not corrected for the judge's errors") if self._is_raw else level
        return Condition(
            metric=metric,
            unit=series.definition.unit,
            label=label,
            requirement="",
            level=level,
            estimate=level,
            coverage=coverage,
            result="inconclusive",
            reason="",
            is_pass_rate=is_pass_rate,
            is_thin=coverage.is_thin(self._standards) or bool(self._lacking_part(metric)),
            examples=series.worst(_EXAMPLES),
        )

    def _lacking_part(self, metric: str) -> str | None:
        """A score without one of its parts is another score."""
        for part in self._scoring.scorecard.parts if metric == "score" else ():
            coverage = _coverage(self._series(part, self._runs))
            if coverage.is_thin(self._standards) or coverage.has_many_errors(self._standards):
                return f"The score lacks its part {part}. {coverage.shortfall(self._standards)}"
        return None

    def _settled(self, found: Condition, result: Result, reason: str, more: More | None) -> Condition:
        """Thin evidence passes nothing. It fails only what the interval, which allows for errors, rules out."""
        lack = found.coverage.shortfall(self._standards) or self._lacking_part(found.metric)
        if lack and (result != "fail" or found.is_thin):
            return replace(found, reason=lack, examples=())
        if found.estimate.low is None:
            return replace(found, reason=f"There is no interval: {found.estimate.undefined or found.estimate.note}.")
        if result == "inconclusive":
            return replace(found, reason=f"{reason} {more or ''}".strip(), more=more)
        return replace(found, result=result, reason=reason, examples=found.examples if result == "fail" else ())

    def _in_every_run(self, found: Condition, series: Series, bar: float) -> Condition:
        found, (runs, scored, errors, why) = replace(found, requirement=f"{bar:g} in every run"), found.coverage
        if missed := [point.id for point, number in series.numbers if number != bar]:
            reason = f"{len(missed):,} of {scored:,} runs miss it."
            return replace(found, result="fail", reason=reason, examples=missed[:_EXAMPLES])
        if unknown := runs - scored if found.metric in _NO_EXCEPTIONS else errors:
            reason = f"{unknown:,} of {runs:,} runs could not be checked: {IN_ERROR if errors else why}."
            return replace(found, reason=reason, is_thin=True, examples=())
        if lack := found.coverage.shortfall(self._standards) or self._lacking_part(found.metric):
            return replace(found, reason=lack, examples=())
        return replace(found, result="pass", reason=f"All {scored:,} runs meet it.", examples=())

    def _paired(self, metric: str, baseline: Sequence[Measured]) -> Estimate | None:
        """None unless most tasks are shared, and the metric is a mean over tasks."""
        definition = self._scoring.definitions[metric]
        new, old = (_by_task(metric, runs) for runs in (self._runs, baseline))
        shared = sorted(new.keys() & old.keys())
        if (
            definition.summary_only
            or definition.quantile
            or len(shared) < max(self._standards.min_traces, len(new) / 2, 2)
        ):
            return None
        return paired_difference(np.array([new[task] - old[task] for task in shared]), ceiling=definition.ceiling)


def _coverage(series: Series) -> Coverage:
    column = column_of(series)
    return Coverage(
        len(series.points), column.runs, series.errors, "".join(why for why, _ in column.missing.most_common(1))
    )


def _by_task(metric: str, runs: Sequence[Measured]) -> dict[str, float]:
    values = defaultdict[str, list[Value]](list)
    for run in runs:
        if (value := run.values.get(metric)) and value.over:
            values[run.task].append(value)
    return {task: sum(each.total for each in own) / sum(each.over for each in own) for task, own in values.items()}
