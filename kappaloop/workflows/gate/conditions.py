"""One condition of a gate: a metric against a bar, or against the baseline's."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from kappaloop.core.estimate import Estimate, widened_for_errors
from kappaloop.core.evidence import Evidence
from kappaloop.core.measurement import Definition, Measured, Unit, Value, is_error
from kappaloop.metrics.intervals import paired_difference, unpaired_difference
from kappaloop.monitoring import gate
from kappaloop.monitoring.drift import Detector
from kappaloop.monitoring.gate import Coverage, More, Result, Standards
from kappaloop.monitoring.series import Series
from kappaloop.workflows.measure.run import Scoring
from kappaloop.workflows.measure.timeline import Wanted, collect, column_of

_EXAMPLES = 5
_MORE_UNSURE = 0.15
# For these, a run with no value is one that nobody has shown to be sound.
_NO_EXCEPTIONS = ("floors_met", "safety_rate")


@dataclass(frozen=True, kw_only=True)
class Condition:
    """`level` is the metric in these runs. `estimate` is what was tested: that, or its change from the baseline.

    `scope` is more to say of the runs behind it.
    """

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
    scope: str = ""
    examples: Sequence[str] = ()
    more: More | None = None

    def as_json(self) -> dict[str, Any]:
        runs, scored, errors, *_ = self.coverage
        return {
            **{name: getattr(self, name) for name in ("metric", "label", "requirement", "result", "reason")},
            **{"level": asdict(self.level), "estimate": asdict(self.estimate), "examples": list(self.examples)},
            **{"scored": scored, "errors": errors, "not_applicable": runs - scored - errors},
            "more": self.more and self.more._asdict(),
        }


class ConditionChecker:
    def __init__(self, scoring: Scoring, runs: Sequence[Measured], standards: Standards, *, raw: bool) -> None:
        self._scoring = scoring
        self._runs = runs
        self._standards = standards
        self._is_raw = raw

    def against_bar(self, metric: str, bar: float, *, at_least: bool) -> Condition:
        series = self._series(metric, self._runs)
        found = self._described(metric, series)
        definition = series.definition
        found = replace(found, requirement=f"at {'least' if at_least else 'most'} {bar:g}")
        # No interval can reach the end of the scale, so such a bar is about the runs in hand.
        is_extreme = bar == definition.ceiling if at_least else bar == 0 and definition.unit != "number"
        if is_extreme and not definition.summary_only:
            return self._in_every_run(found, series, bar)
        result = gate.against_bar(found.level, bar, at_least=at_least)
        evidence = self._evidence(metric)
        more = gate.more_traces(found.level, bar, found.coverage.scored)
        if evidence and found.level.value is not None:
            more = gate.more_for_corrected(column_of(series).estimate(), evidence, bar)
        reasons = {"pass": "The whole interval meets the bar.", "fail": "The whole interval misses the bar."}
        return self._settled(found, result, reasons.get(result, "The interval straddles the bar."), more)

    def against_baseline(self, metric: str, baseline: Sequence[Measured], margin: float | None) -> Condition:
        series = self._series(metric, self._runs)
        old = self._series(metric, baseline)
        found = self._described(metric, series)
        definition = series.definition
        before = column_of(old).estimate()
        tasks = _by_task(metric, self._runs)
        old_tasks = _by_task(metric, baseline)
        old_coverage = _coverage(old)
        paired = self._paired(definition, tasks, old_tasks)
        change = paired or unpaired_difference(column_of(series).estimate(), before)
        if paired:
            scope = f"; paired on {paired.n:,} tasks, of {len(tasks):,} here and {len(old_tasks):,} in the baseline"
            found = replace(found, scope=found.scope + scope)
        method = change.method
        if definition.ceiling == 1:
            change = widened_for_errors(change, min(1, found.coverage.error_share + old_coverage.error_share), least=-1)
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
        is_thin = old_coverage.is_thin(self._standards)
        if (result != "fail" or is_thin) and (lack := old_coverage.shortfall(self._standards)):
            return replace(found, reason=f"In the baseline: {lack}", is_thin=found.is_thin or is_thin, examples=())
        if result != "fail" and (lack := self._lost_tasks(metric, baseline)):
            return replace(found, reason=lack, is_thin=True, examples=())
        reasons = {"pass": "It is no worse than the margin allows.", "fail": "It is worse than the baseline."}
        sides = max(found.coverage.scored, 0 if paired else old_coverage.scored)
        more = gate.more_traces(gain, -margin if (gain.value or 0) > -margin else 0, sides)
        more = more._replace(on_each_side=True)
        return self._settled(found, result, reasons.get(result, "A change beyond the margin is not ruled out."), more)

    def _series(self, metric: str, runs: Sequence[Measured]) -> Series:
        return collect([Wanted(metric)], runs, self._scoring.definitions)[Wanted(metric)][""]

    def _evidence(self, metric: str) -> Evidence | None:
        """If the metric is a pass rate that is to be corrected."""
        judge = self._scoring.judges.get(metric)
        return judge.evidence if judge and not self._is_raw else None

    def _described(self, metric: str, series: Series) -> Condition:
        column = column_of(series)
        coverage = _coverage(series)
        label = metric
        level = column.estimate()
        is_pass_rate = metric in self._scoring.judges
        if self._evidence(metric):
            level = self._scoring.judges[metric].corrected_pass_rate(column)
        elif series.definition.ceiling == 1:
            level = widened_for_errors(level, coverage.error_share)
        if is_pass_rate:
            label = f"{self._scoring.judges[metric].name}, {'raw' if self._is_raw else 'corrected'} pass rate"
            level = replace(level, note="raw: not corrected for the judge's errors") if self._is_raw else level
        unsure = self._unsure(metric)
        return Condition(
            scope=f"; unsure of {unsure[0].value:.0%}, against {unsure[1]:.0%} in calibration" if unsure else "",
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

    def _unsure(self, metric: str) -> tuple[Estimate, float] | None:
        """For an escalating judge: the share that it is unsure of here, and in calibration."""
        judge = self._scoring.judges.get(metric)
        if not (judge and judge.escalates and judge.calibration and judge.calibration.escalation):
            return None
        share = column_of(self._series(f"{metric}.unsure", self._runs)).estimate()
        return None if share.value is None else (share, 1 - judge.calibration.escalation.automated)

    def _lack(self, found: Condition) -> str | None:
        """Why nothing can pass on this evidence."""
        if lack := found.coverage.shortfall(self._standards) or self._lacking_part(found.metric):
            return lack
        if (unsure := self._unsure(found.metric)) and (unsure[0].low or 0) > unsure[1] + _MORE_UNSURE:
            return "The judge is unsure of far more runs than in calibration, so its error rates may not hold."
        return None

    def _lacking_part(self, metric: str) -> str | None:
        """A score without one of its parts is another score."""
        for part in self._scoring.scorecard.parts if metric == "score" else ():
            coverage = _coverage(self._series(part, self._runs))
            if coverage.is_thin(self._standards) or coverage.has_many_errors(self._standards):
                return f"The score lacks its part {part}. {coverage.shortfall(self._standards)}"
        return None

    def _settled(self, found: Condition, result: Result, reason: str, more: More | None) -> Condition:
        """Thin evidence passes nothing. It fails only what the interval, which allows for errors, rules out."""
        if (lack := self._lack(found)) and (result != "fail" or found.is_thin):
            return replace(found, reason=lack, examples=())
        if found.estimate.low is None:
            return replace(found, reason=f"There is no interval: {found.estimate.undefined or found.estimate.note}.")
        if result == "inconclusive":
            return replace(found, reason=f"{reason} {more or ''}".strip(), more=more)
        return replace(found, result=result, reason=reason, examples=found.examples if result == "fail" else ())

    def _in_every_run(self, found: Condition, series: Series, bar: float) -> Condition:
        found, (runs, scored, errors, why, error) = replace(found, requirement=f"{bar:g} in every run"), found.coverage
        if missed := [point.id for point, number in series.numbers if number != bar]:
            reason = f"{len(missed):,} of {scored:,} runs miss it."
            return replace(found, result="fail", reason=reason, examples=missed[:_EXAMPLES])
        if unknown := runs - scored if found.metric in _NO_EXCEPTIONS else errors:
            reason = f"{unknown:,} of {runs:,} runs could not be checked: {error or why}."
            return replace(found, reason=reason, is_thin=True, examples=())
        if lack := self._lack(found):
            return replace(found, reason=lack, examples=())
        return replace(found, result="pass", reason=f"All {scored:,} runs meet it.", examples=())

    def _lost_tasks(self, metric: str, baseline: Sequence[Measured]) -> str | None:
        """An agent that stops planning on the hard tasks would otherwise be compared on the easy ones alone."""
        both = {run.task for run in self._runs} & {run.task for run in baseline}
        now, was = (
            len(both & {run.task for run in runs if metric in run.values or is_error(run.missing.get(metric))})
            for runs in (self._runs, baseline)
        )
        if was - now <= max(self._standards.max_errors * was, 1):
            return None
        return f"Of the tasks that both sides ran, it applied to {was:,} in the baseline, and applies to {now:,} here."

    def _paired(self, definition: Definition, new: Mapping[str, float], old: Mapping[str, float]) -> Estimate | None:
        """None unless most tasks are shared, and the metric is a mean over tasks."""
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
    reasons = [why for why, _ in column.missing.most_common()]
    absence, error = (next((why for why in reasons if is_error(why) == kind), "") for kind in (False, True))
    return Coverage(len(series.points), column.runs, column.errors, absence or error, error)


def _by_task(metric: str, runs: Sequence[Measured]) -> dict[str, float]:
    values = defaultdict[str, list[Value]](list)
    for run in runs:
        if (value := run.values.get(metric)) and value.over:
            values[run.task].append(value)
    return {task: sum(each.total for each in own) / sum(each.over for each in own) for task, own in values.items()}
