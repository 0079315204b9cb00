"""Test one condition of a release gate: a metric against a fixed bar, or against its value in the baseline."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kappaloop.core.estimate import Estimate, widened_for_errors
from kappaloop.core.measurement import Definition, Measured, Unit, Value, is_error
from kappaloop.core.version_labels import VersionLabels
from kappaloop.metrics.intervals import paired_difference, unpaired_difference
from kappaloop.monitoring import gate
from kappaloop.monitoring.drift import Detector
from kappaloop.monitoring.gate import Coverage, More, Result, Standards
from kappaloop.monitoring.series import Series
from kappaloop.workflows.gate.labelled import Confirmation, LabelledChange, confirmation_of, more_for_rate
from kappaloop.workflows.measure.run import Scoring
from kappaloop.workflows.measure.timeline import Wanted, collect, column_of

_EXAMPLES = 5
# How far the share of runs that a judge is unsure of may exceed that share in calibration.
_MORE_UNSURE = 0.15
# These metrics need a value in every run, because a run without one has not been shown to be sound.
_NO_EXCEPTIONS = ("floors_met", "safety_rate")
_BAR_REASONS: dict[Result, str] = {
    "pass": "The whole interval meets the bar.",
    "fail": "The whole interval misses the bar.",
    "inconclusive": "The interval lies on both sides of the bar, so the true value may or may not meet it.",
}
_BASELINE_REASONS: dict[Result, str] = {
    "pass": "Even at the worst end of the interval, the change is within what is allowed.",
    "fail": "It is worse than the baseline.",
    "inconclusive": "These runs cannot rule out that it is worse than the baseline by more than is allowed.",
}
_UNLABELLED_BASELINE = " The baseline lacks labels under an agent version of its own, which widens the interval."


class ExampleReason(NamedTuple):
    """Why a judge scored one of a condition's examples as it did, redacted."""

    id: str
    judge: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Condition:
    """One requirement of the gate, with what was measured and whether it was met.

    `level` is the metric in these runs. `estimate` is what was tested: the level, or its change from the baseline.
    `is_thin` says that too few runs have a value, so not even --on-inconclusive may pass the condition.
    `scope` is extra text about the runs behind it. `more` is the further data that would settle an open result.
    A pass rate that is not raw has a `confirmation`, and `needs_labels` if labelling is the way to settle it.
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
    reasons: Sequence[ExampleReason] = ()
    more: More | None = None
    confirmation: Confirmation | None = None
    needs_labels: bool = False

    @property
    def is_confirmed(self) -> bool:
        return self.confirmation is not None and self.confirmation.why_not is None

    def as_json(self) -> dict[str, Any]:
        runs, scored, errors, *_ = self.coverage
        return {
            "metric": self.metric,
            "label": self.label,
            "requirement": self.requirement,
            "result": self.result,
            "reason": self.reason,
            "confirmed": self.is_confirmed,
            "level": asdict(self.level),
            "estimate": asdict(self.estimate),
            "examples": list(self.examples),
            "reasons": [each._asdict() for each in self.reasons],
            "scored": scored,
            "errors": errors,
            "not_applicable": runs - scored - errors,
            "more": self.more and self.more._asdict(),
        }


class _UnsureShares(NamedTuple):
    """The share of runs that a judge is unsure of, among the runs under test and in calibration."""

    here: Estimate
    in_calibration: float


class ConditionChecker:
    """Tests conditions on one set of measured runs. With `raw`, pass rates are not corrected for judges' errors."""

    def __init__(self, scoring: Scoring, runs: Sequence[Measured], standards: Standards, *, raw: bool) -> None:
        self._scoring = scoring
        self._runs = runs
        self._standards = standards
        self._is_raw = raw

    def against_bar(self, metric: str, bar: float, *, at_least: bool) -> Condition:
        """Test whether the metric is at least `bar`, or else at most `bar`."""
        series = self._series(metric, self._runs)
        definition = series.definition
        condition = self._undecided(metric, series)
        condition = replace(condition, requirement=f"at {'least' if at_least else 'most'} {bar:g}")
        # No interval can lie wholly at the end of the scale, so a bar there is tested on each run instead.
        is_end_of_scale = (bar == definition.ceiling) if at_least else (bar == 0 and definition.unit != "number")
        if is_end_of_scale and not definition.summary_only:
            return self._in_every_run(condition, series, bar)
        result = gate.against_bar(condition.level, bar, at_least=at_least)
        more = gate.more_traces(condition.level, bar, condition.coverage.scored)
        if condition.confirmation and condition.level.value is not None and result == "inconclusive":
            more = more_for_rate(
                column_of(series),
                condition.level,
                self._labels(metric),
                lambda rate: gate.against_bar(rate, bar, at_least=at_least) != "inconclusive",
            )
        return self._decided(condition, result, _BAR_REASONS[result], more)

    def against_baseline(self, metric: str, baseline: Sequence[Measured], margin: float | None) -> Condition:
        """Test that the metric is no more than `margin` worse than in the baseline. None takes the default margin.

        For a judge that is its own change, until people have labelled the version under test.
        """
        series = self._series(metric, self._runs)
        definition = series.definition
        baseline_series = self._series(metric, baseline)
        baseline_coverage = _coverage(baseline_series)
        new, old = column_of(series), column_of(baseline_series)
        condition = self._undecided(metric, series, baseline_versions=old.versions)

        tasks = _means_by_task(metric, self._runs)
        baseline_tasks = _means_by_task(metric, baseline)
        shared = self._shared_tasks(definition, tasks, baseline_tasks)
        scope = condition.scope
        if shared:
            change = paired_difference(
                np.array([now - was for now, was in shared.values()]), ceiling=definition.ceiling
            )
            scope += f"; compared on the {len(shared):,} tasks that both sides have"
            scope += f", out of {len(tasks):,} here and {len(baseline_tasks):,} in the baseline"
        else:
            change = unpaired_difference(new.estimate(), old.estimate())
        label = condition.label
        labelled = None
        if condition.is_confirmed and change.value is not None:
            labelled = LabelledChange.of(new, old, shared, self._labels(metric))
            change = replace(labelled.estimate(), method=change.method)
        elif condition.confirmation:
            label = f"{self._scoring.judges[metric].name}, the judge's own pass rate"
            change = replace(change, note=change.note or "the judge's own change, which people have not confirmed")
        label += ": change from the baseline" + (f", {change.method}" if change.method else "")
        if definition.ceiling == 1:
            error_share = min(1, condition.coverage.error_share + baseline_coverage.error_share)
            change = widened_for_errors(change, error_share, least=-1)
        margin = Detector(is_share=definition.ceiling == 1, min_change=margin).least_change(old.estimate().value or 0)
        requirement = f"no {'fall' if definition.better == 'higher' else 'rise'} beyond {margin:.3g}"
        condition = replace(condition, label=label, estimate=change, requirement=requirement, scope=scope)

        gain = _as_gain(change, definition)
        result = gate.against_baseline(gain, margin)
        is_baseline_thin = baseline_coverage.is_thin(self._standards)
        if (result != "fail" or is_baseline_thin) and (shortfall := baseline_coverage.shortfall(self._standards)):
            is_thin = condition.is_thin or is_baseline_thin
            return replace(condition, reason=f"In the baseline: {shortfall}", is_thin=is_thin, examples=())
        if result != "fail" and (lost_tasks := self._lost_tasks(metric, baseline)):
            return replace(condition, reason=lost_tasks, is_thin=True, examples=())
        reason = _BASELINE_REASONS[result]
        if labelled and result == "inconclusive":
            more = labelled.more(lambda foreseen: gate.against_baseline(foreseen, margin) != "inconclusive")
            reason += "" if labelled.has_labelled_baseline else _UNLABELLED_BASELINE
            return self._decided(condition, result, reason, more)
        runs_per_side = max(condition.coverage.scored, 0 if shared else baseline_coverage.scored)
        # A pass must clear the margin. A gain that is already past it only has to be shown to be a loss.
        bar = -margin if (gain.value or 0) > -margin else 0
        return self._decided(
            condition, result, reason, gate.more_traces(gain, bar, runs_per_side)._replace(on_each_side=True)
        )

    def _series(self, metric: str, runs: Sequence[Measured]) -> Series:
        return collect([Wanted(metric)], runs, self._scoring.definitions)[Wanted(metric)][""]

    def _labels(self, metric: str) -> Sequence[VersionLabels]:
        calibration = self._scoring.judges[metric].calibration
        return calibration.version_labels if calibration else ()

    def _undecided(self, metric: str, series: Series, baseline_versions: Sequence[str | None] = ()) -> Condition:
        """Measure the metric, and return a condition that has no requirement or result yet."""
        column = column_of(series)
        coverage = _coverage(series)
        label = metric
        level = column.estimate()
        is_pass_rate = metric in self._scoring.judges
        confirmation = None
        if is_pass_rate and not self._is_raw:
            level = self._scoring.judges[metric].corrected_pass_rate(column)
            versions = set(column.versions) or {run.agent_version for run in self._runs}
            confirmation = confirmation_of(
                self._scoring.judges[metric].name, self._labels(metric), versions, set(baseline_versions)
            )
        elif series.definition.ceiling == 1:
            level = widened_for_errors(level, coverage.error_share)
        if is_pass_rate:
            label = f"{self._scoring.judges[metric].name}, {'raw' if self._is_raw else 'corrected'} pass rate"
            if self._is_raw:
                level = replace(level, note="raw: not corrected for the judge's errors")
        scope = ""
        if unsure := self._unsure_shares(metric):
            scope = (
                f"; the judge is unsure of {unsure.here.value:.0%} of these runs, "
                f"and was unsure of {unsure.in_calibration:.0%} in calibration"
            )
        return Condition(
            scope=scope,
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
            confirmation=confirmation,
            is_thin=coverage.is_thin(self._standards) or bool(self._lacking_part(metric)),
            examples=series.worst(_EXAMPLES),
        )

    def _unsure_shares(self, metric: str) -> _UnsureShares | None:
        """Return how often the judge is unsure, if it is one that leaves such runs to people."""
        judge = self._scoring.judges.get(metric)
        if not (judge and judge.escalates and judge.calibration and judge.calibration.escalation):
            return None
        share = column_of(self._series(f"{metric}.unsure", self._runs)).estimate()
        if share.value is None:
            return None
        return _UnsureShares(here=share, in_calibration=1 - judge.calibration.escalation.automated)

    def _shortfall(self, condition: Condition) -> str | None:
        """Say why the evidence is too weak for the condition to pass, or return None if it is enough."""
        if shortfall := condition.coverage.shortfall(self._standards) or self._lacking_part(condition.metric):
            return shortfall
        unsure = self._unsure_shares(condition.metric)
        if unsure and (unsure.here.low or 0) > unsure.in_calibration + _MORE_UNSURE:
            return "The judge is unsure of far more runs than in calibration, so its error rates may not hold."
        return None

    def _lacking_part(self, metric: str) -> str | None:
        """Name a part of the overall score that too many runs lack. Without it, the score measures something else."""
        if metric != "score":
            return None
        for part in self._scoring.scorecard.parts:
            coverage = _coverage(self._series(part, self._runs))
            if coverage.is_thin(self._standards) or coverage.has_many_errors(self._standards):
                shortfall = coverage.shortfall(self._standards)
                return f"Too many runs have no value for {part}, which is part of the overall score. {shortfall}"
        return None

    def _decided(self, condition: Condition, result: Result, reason: str, more: More | None) -> Condition:
        """Give the condition its result, unless the evidence is too weak for that.

        Weak evidence never passes. It can still fail, because the interval already allows for the runs in error,
        but not when too few runs have a value.
        """
        shortfall = self._shortfall(condition)
        if shortfall and (result != "fail" or condition.is_thin):
            return replace(condition, reason=shortfall, examples=())
        estimate = condition.estimate
        if estimate.low is None:
            return replace(condition, reason=f"There is no interval: {estimate.undefined or estimate.note}.")
        if result == "inconclusive":
            reason = f"{reason} {more or ''}".strip()
            labels_would_help = not condition.is_confirmed or bool(more and (more.labels or more.both))
            needs_labels = condition.confirmation is not None and labels_would_help
            return replace(condition, reason=reason, more=more, needs_labels=needs_labels)
        return replace(condition, result=result, reason=reason, examples=condition.examples if result == "fail" else ())

    def _in_every_run(self, condition: Condition, series: Series, bar: float) -> Condition:
        """Test that every run has exactly the value `bar`. One run that misses it fails the condition."""
        # Labels on a sample say nothing of each run, so they confirm nothing here.
        condition = replace(condition, requirement=f"{bar:g} in every run", confirmation=None)
        coverage = condition.coverage
        if missed := [point.id for point, number in series.numbers if number != bar]:
            reason = f"{len(missed):,} of {coverage.scored:,} runs miss it."
            return replace(condition, result="fail", reason=reason, examples=missed[:_EXAMPLES])
        unchecked = coverage.runs - coverage.scored if condition.metric in _NO_EXCEPTIONS else coverage.errors
        if unchecked:
            cause = coverage.error or coverage.reason
            reason = f"{unchecked:,} of {coverage.runs:,} runs could not be checked: {cause}."
            return replace(condition, reason=reason, is_thin=True, examples=())
        if shortfall := self._shortfall(condition):
            return replace(condition, reason=shortfall, examples=())
        return replace(condition, result="pass", reason=f"All {coverage.scored:,} runs meet it.", examples=())

    def _lost_tasks(self, metric: str, baseline: Sequence[Measured]) -> str | None:
        """Say so if the metric applies to clearly fewer of the shared tasks than it did in the baseline.

        An agent that stops planning on the hard tasks would otherwise be compared on the easy ones alone.
        """
        shared = {run.task for run in self._runs} & {run.task for run in baseline}
        now = len(shared & _tasks_it_applies_to(metric, self._runs))
        was = len(shared & _tasks_it_applies_to(metric, baseline))
        if was - now <= max(self._standards.max_errors * was, 1):
            return None
        return f"Of the tasks that both sides ran, it applied to {was:,} in the baseline, and applies to {now:,} here."

    def _shared_tasks(
        self, definition: Definition, new: Mapping[str, float], old: Mapping[str, float]
    ) -> dict[str, tuple[float, float]] | None:
        """Give each shared task's new and old value. Return None unless most are shared and the metric is a mean."""
        if definition.summary_only or definition.quantile:
            return None
        shared = sorted(new.keys() & old.keys())
        if len(shared) < max(self._standards.min_traces, len(new) / 2, 2):
            return None
        return {task: (new[task], old[task]) for task in shared}


def unless_confirmed(condition: Condition) -> Condition:
    """Make a pass rate's pass inconclusive if people have not confirmed it. --on-inconclusive cannot pass it either."""
    if not condition.is_pass_rate or condition.is_confirmed or condition.result == "fail":
        return condition
    condition = replace(condition, is_thin=True)
    if condition.result == "inconclusive":
        return condition
    reason = "By the judge alone it passes, but --require-confirmed asks for people's labels on this version."
    return replace(condition, result="inconclusive", reason=reason, needs_labels=True)


def cut_short(condition: Condition) -> Condition:
    """Leave a condition open because the cap on cost ended the check. --on-inconclusive cannot pass it either."""
    reason = "The cap on cost stopped the check, and the first runs cannot stand for all."
    return replace(
        condition, result="inconclusive", reason=reason, is_thin=True, examples=(), more=None, needs_labels=False
    )


def _as_gain(change: Estimate, definition: Definition) -> Estimate:
    """Flip the sign of a change in a metric where lower is better, so that a positive value is an improvement."""
    if definition.better != "lower" or change.value is None or change.low is None or change.high is None:
        return change
    return replace(change, value=-change.value, low=-change.high, high=-change.low)


def _tasks_it_applies_to(metric: str, runs: Sequence[Measured]) -> set[str]:
    return {run.task for run in runs if metric in run.values or is_error(run.missing.get(metric))}


def _coverage(series: Series) -> Coverage:
    column = column_of(series)
    reasons = [reason for reason, _ in column.missing.most_common()]
    commonest_absence = next((reason for reason in reasons if not is_error(reason)), "")
    commonest_error = next((reason for reason in reasons if is_error(reason)), "")
    return Coverage(
        len(series.points), column.runs, column.errors, commonest_absence or commonest_error, commonest_error
    )


def _means_by_task(metric: str, runs: Sequence[Measured]) -> dict[str, float]:
    by_task = defaultdict[str, list[Value]](list)
    for run in runs:
        if (value := run.values.get(metric)) and value.over:
            by_task[run.task].append(value)
    return {
        task: sum(each.total for each in task_values) / sum(each.over for each in task_values)
        for task, task_values in by_task.items()
    }
