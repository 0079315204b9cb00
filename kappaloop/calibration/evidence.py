"""All the measurements of one judge, from its scores and the labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kappaloop.calibration.agreement import Rates, cohen_kappa, rates
from kappaloop.calibration.annotators import Votes, human_baseline
from kappaloop.calibration.bias import rubric_order_bias
from kappaloop.calibration.design import Design
from kappaloop.calibration.pass_rate import corrected_pass_rate
from kappaloop.calibration.steps import MarkedRun, StepFigure, decisive_step_accuracy, first_error_accuracy, step_kappa
from kappaloop.calibration.threshold import cross_fitted_kappa, fit_threshold
from kappaloop.calibration.threshold_rules import Labelled, choose_threshold, costs_of
from kappaloop.core.arrays import Flags, Floats, Integers
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Evidence
from kappaloop.core.threshold_rule import ThresholdRule
from kappaloop.core.units import JudgedUnit

_FAIL_OR_PASS = (0, 1)
MOST_UNSEEN = 0.10
# A bound with a risk of 1% still holds at 5% for the best of the five thresholds between so many scores.
_FEW_SCORES = 6


@dataclass(frozen=True, kw_only=True)
class Grades:
    """The levels that people and the judge gave each item, on one scale, with NaN where there is none."""

    human: Floats
    judge: Floats
    scale: Sequence[float]


class Marking(NamedTuple):
    """What was marked in each item, for a judge of steps or calls. It is None where people's marks are not known."""

    unit: JudgedUnit
    runs: Sequence[MarkedRun | None]


class Fitted(NamedTuple):
    """What is known of scores that were themselves fitted to the labels, as a panel's are.

    `threshold` is their threshold, and `scores` are what the fit on all the labels gives.
    """

    threshold: float
    scores: Floats
    held_out_kappa: float | None


@dataclass(frozen=True, kw_only=True)
class Observations:
    """One judge's scores on a population, and what else is known of each item. NaN marks absence.

    `human` is 1 for a pass and 0 for a fail. `at_pass_level` says which items pass by the rubric's own
    rule, and `pass_level` is that rule as a threshold. Where the labels come from a recorded sample,
    `strata` holds each item's stratum, or -1 if it is not of that sample's population. `votes` holds each
    annotator's own pass or fail. With `fitted`, a labelled item's score is from a fit that never saw it.
    """

    scores: Floats
    human: Floats
    at_pass_level: Flags
    pass_level: float | None
    population: Design
    strata: Integers | None = None
    votes: Votes | None = None
    grades: Grades | None = None
    swapped: Floats | None = None
    repeated: Floats | None = None
    fitted: Fitted | None = None
    marking: Marking | None = None

    @cached_property
    def eligible(self) -> Integers:
        """The scored items that could have been labelled, sorted so that the order of rows cannot move a result."""
        items = np.flatnonzero(~np.isnan(self.scores) & (True if self.strata is None else self.strata >= 0))
        return items[np.lexsort((self.human[items], self.scores[items]))]

    @property
    def labelled(self) -> Integers:
        """The eligible items that have a label."""
        return self.eligible[~np.isnan(self.human[self.eligible])]

    def sample(self, chosen: Flags) -> tuple[Integers, Design]:
        """The `chosen` items among the eligible ones, and the design by which they stand for all of those."""
        eligible = self.eligible
        if self.strata is None:
            return eligible[chosen[eligible]], self.population[eligible[chosen[eligible]]]
        population = replace(self.population, strata=self.strata)[eligible]
        return eligible[chosen[eligible]], population.sampled(chosen[eligible])


def measure(observations: Observations, *, rule: ThresholdRule | None = None, rng: np.random.Generator) -> Evidence:
    """Fit a threshold to the labels, and measure the judge at it."""
    items = observations.eligible
    labelled, design = observations.sample(~np.isnan(observations.human))
    scores = observations.scores[labelled]
    human = observations.human[labelled] == 1

    obstacle = _obstacle(human, design)
    fitted = None if obstacle else fit_threshold(scores, human, design.weights, prefer=observations.pass_level)
    fitted = observations.fitted.threshold if observations.fitted else fitted
    rule = rule or ThresholdRule()
    choice = None
    if rule.kind != "kappa":
        labels = Labelled(scores, human, design, observations.scores[items], observations.pass_level)
        fitted, choice = choose_threshold(rule, labels, best_kappa=fitted, rng=rng)
    threshold = observations.pass_level if fitted is None else fitted

    def kappa_of(passed: Flags) -> Estimate:
        if obstacle:
            return Estimate(n=len(human), undefined=obstacle)
        return cohen_kappa(human, passed, scale=_FAIL_OR_PASS, design=design, rng=rng)

    passed = observations.at_pass_level[labelled] if threshold is None else scores >= threshold
    kappa = in_sample = kappa_of(passed)
    # A guaranteed threshold does not chase agreement, so it has no optimism to take off.
    is_guaranteed = choice is not None and choice.kind == "guaranteed" and choice.shortfall is None
    if observations.fitted:
        in_sample = kappa_of(observations.fitted.scores[labelled] >= observations.fitted.threshold)
        kappa = _nested(in_sample, kappa, observations.fitted.held_out_kappa)
    elif fitted is not None and not is_guaranteed:
        held_out = cross_fitted_kappa(
            scores, human, design, prefer=observations.pass_level, costs=costs_of(rule), rng=rng
        )
        kappa = deflate(in_sample, held_out)
    unmeasured = Estimate(undefined=obstacle or "the scores never vary, so there is no threshold")
    measured = Rates(None, unmeasured, unmeasured, None)
    if len(human) and threshold is not None:
        measured = rates(human, passed, design=design, rng=rng)
    if measured.youden_floor is not None and not observations.fitted and len(np.unique(scores)) > _FEW_SCORES:
        optimism = max(0.0, (in_sample.value or 0) - (kappa.value or 0))
        measured = replace(measured, youden_floor=measured.youden_floor - optimism)
    repeated = np.full(len(observations.scores), np.nan) if observations.repeated is None else observations.repeated
    evidence = Evidence(
        n=len(human),
        human_passes=int(human.sum()),
        human_fails=int((~human).sum()),
        threshold=threshold,
        threshold_fitted=fitted is not None,
        kappa=kappa,
        kappa_in_sample=in_sample,
        kappa_at_pass_level=kappa_of(observations.at_pass_level[labelled]),
        weighted_kappa=_weighted_kappa(observations, rng),
        **vars(measured),
        threshold_choice=choice,
        pass_rate=labelled_pass_rate(observations, rng=rng),
        raw_pass_rate=float((observations.scores[items] >= threshold).mean())
        if len(items) and threshold is not None
        else None,
        position_bias=None
        if observations.swapped is None
        else rubric_order_bias(
            (observations.fitted or observations).scores,
            observations.swapped,
            repeated,
            threshold,
            design=observations.population,
        ),
        human_baseline=None
        if observations.votes is None
        else human_baseline([observations.votes[item] for item in labelled], passed, design, rng=rng),
    )
    return _with_step_figures(evidence, observations, observations.marking, rng) if observations.marking else evidence


def _with_step_figures(
    evidence: Evidence, observations: Observations, marking: Marking, rng: np.random.Generator
) -> Evidence:
    is_marked = np.array([run is not None for run in marking.runs], dtype=bool)
    items, design = observations.sample(is_marked & ~np.isnan(observations.human))
    runs = [run for item in items if (run := marking.runs[item])]
    # With every fail left out, the passes alone would give the judge's TPR under another name.
    has_marks = any(run.people.wrong for run in runs)
    obstacle = _obstacle_in_design(design) if has_marks else f"no label names a wrong {marking.unit.name}"
    kappa, first, decisive = (
        StepFigure(Estimate(undefined=obstacle)) if obstacle else figure(runs, design, rng=rng)
        for figure in (step_kappa, first_error_accuracy, decisive_step_accuracy)
    )
    return replace(
        evidence,
        step_kappa=kappa.estimate,
        step_kappa_baseline=kappa.baseline,
        first_error_accuracy=first.estimate,
        first_error_baseline=first.baseline,
        decisive_step_accuracy=decisive.estimate if marking.unit.has_decisive else None,
        decisive_step_baseline=decisive.baseline,
        unmarked_fails=evidence.n - len(runs),
    )


def labelled_pass_rate(observations: Observations, *, rng: np.random.Generator) -> Estimate:
    """The share of the eligible items that people would pass, estimated from the labels on them."""
    items = observations.eligible
    labelled, design = observations.sample(~np.isnan(observations.human))
    positions = np.flatnonzero(~np.isnan(observations.human[items]))
    human = observations.human[labelled] == 1
    # Held-out scores would put labelled items in other bands than their unlabelled like.
    rate = corrected_pass_rate(
        (observations.fitted or observations).scores[items],
        positions,
        human,
        population=observations.population[items],
        sample=design,
        rng=rng,
    )
    return rate if rate.value is None else replace(rate, note="assumes that the labelled items are a random sample")


def _obstacle(human: Flags, design: Design) -> str | None:
    if len(human) == 0:
        return "no scored item has a label"
    if human.all() or not human.any():
        return f"every label is a {'pass' if human[0] else 'fail'}"
    return _obstacle_in_design(design)


def _obstacle_in_design(design: Design) -> str | None:
    if design.independent_units < 2:
        return "all the labels are in one group"
    if design.unseen > MOST_UNSEEN:
        return f"{design.unseen:.0%} of the traces lie in strata that have no label yet"
    return None


def _nested(in_sample: Estimate, held_out: Estimate, mean: float | None) -> Estimate:
    """The kappa of scores that were fitted to the labels, with an interval that allows for that fit.

    A close fit has a narrow interval, so the lower end is also kept no higher than that of the held-out decisions.
    """
    if in_sample.value is None or held_out.value is None or held_out.low is None:
        return held_out
    found = deflate(in_sample, value := held_out.value if mean is None else mean)
    return replace(found, low=max(-1.0, min(found.low or 0.0, held_out.low + min(0.0, value - held_out.value))))


def deflate(in_sample: Estimate, cross_fitted: float) -> Estimate:
    """Report the cross-fitted kappa, and lower the interval's lower end by as much as the in-sample one exceeds it."""
    assert in_sample.value is not None and in_sample.low is not None and in_sample.high is not None  # noqa: PT018
    return replace(
        in_sample,
        value=cross_fitted,
        low=max(-1.0, min(in_sample.low - max(0.0, in_sample.value - cross_fitted), cross_fitted)),
        high=max(in_sample.high, cross_fitted),
        method="cross-fitted kappa, Dirichlet interval lowered by the fit's optimism",
    )


def _weighted_kappa(observations: Observations, rng: np.random.Generator) -> Estimate:
    if observations.grades is None:
        return Estimate(undefined="the labels and scores are not graded on one scale")
    both, design = observations.sample(~np.isnan(observations.grades.human + observations.grades.judge))
    return cohen_kappa(
        observations.grades.human[both],
        observations.grades.judge[both],
        scale=observations.grades.scale,
        weights="quadratic",
        design=design,
        rng=rng,
    )
