"""Whether a judge marks the same steps, or the same calls, as people do."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kappaloop.calibration.agreement import cohen_kappa, weighted_kappa_value
from kappaloop.calibration.design import Design
from kappaloop.calibration.posterior import draw, summarise
from kappaloop.core.arrays import Flags, Floats, Integers
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Baseline
from kappaloop.core.units import Marks


class MarkedRun(NamedTuple):
    """What people and the judge marked in one run."""

    people: Marks
    judge: Marks


class StepFigure(NamedTuple):
    """A judge's figure, and what it would be for the judges that read nothing."""

    estimate: Estimate
    baseline: Baseline | None = None


class AnsweredSteps(NamedTuple):
    """Each step that the judge answered for: the index of its run, its number, and whether each side marked it."""

    run_of: Integers
    numbers: Integers
    people: Flags
    judge: Flags


def answered_steps(runs: Sequence[MarkedRun]) -> AnsweredSteps:
    steps = [
        (index, number, number in run.people.wrong, number in run.judge.wrong)
        for index, run in enumerate(runs)
        for number in run.judge.answered
    ]
    run_of, numbers, people, judge = np.array(steps, dtype=np.intp).reshape(-1, 4).T
    return AnsweredSteps(run_of, numbers, people == 1, judge == 1)


def step_kappa(runs: Sequence[MarkedRun], design: Design, *, rng: np.random.Generator) -> StepFigure:
    """Cohen's kappa of wrong against correct, over the steps that the judge answered for. `design` is of the runs.

    Steps of one run err together, so the interval takes a run, or its group, as one unit.
    """
    run_of, numbers, people, judge = answered_steps(runs)
    if people.all() or not people.any():
        return StepFigure(Estimate(n=len(people), undefined="people marked all of them alike"))
    groups = np.arange(len(runs)) if design.groups is None else design.groups
    # A stratum's share of the runs is known, but its share of the steps is not, so that is left free to vary.
    of_steps = replace(replace(design, groups=groups)[run_of].pooled(), unseen=design.unseen)
    commonest = _commonest(numbers[people].tolist(), of_steps.weights[people])
    always = weighted_kappa_value(people, numbers == commonest, of_steps.weights) or 0.0
    return StepFigure(
        cohen_kappa(people, judge, scale=(0, 1), design=of_steps, rng=rng),
        Baseline(never_flag=0.0, commonest_step=commonest, always_commonest=always),
    )


def first_error_accuracy(runs: Sequence[MarkedRun], design: Design, *, rng: np.random.Generator) -> StepFigure:
    """The share of runs in which the judge's first wrong step is people's. "No error" is an answer like any other."""
    return _accuracy([run.people.first_wrong for run in runs], [run.judge.first_wrong for run in runs], design, rng)


def decisive_step_accuracy(runs: Sequence[MarkedRun], design: Design, *, rng: np.random.Generator) -> StepFigure:
    """Of the runs in which people named a decisive step, the share in which the judge names the same.

    The other runs are left out, since a label need not name one.
    """
    named = [index for index, run in enumerate(runs) if run.people.decisive is not None]
    of_named = design[np.array(named, dtype=np.intp)].pooled()
    return _accuracy([runs[i].people.decisive for i in named], [runs[i].judge.decisive for i in named], of_named, rng)


def _accuracy(
    people: Sequence[int | None], judge: Sequence[int | None], design: Design, rng: np.random.Generator
) -> StepFigure:
    if not any(people):
        return StepFigure(Estimate(n=len(people), undefined="people named none"))

    def share_of(answer: int | None) -> float:
        return float(np.average([each == answer for each in people], weights=design.weights))

    hits = np.array([one == other for one, other in zip(people, judge, strict=True)], dtype=np.intp)
    draws = draw(lambda shares: shares[:, 1], hits, 2, design, rng=rng)
    commonest = _commonest(people, design.weights)
    return StepFigure(
        summarise(float(np.average(hits, weights=design.weights)), draws, n=len(hits), method="Dirichlet interval"),
        Baseline(never_flag=share_of(None), commonest_step=commonest, always_commonest=share_of(commonest)),
    )


def _commonest(numbers: Sequence[int | None], weights: Floats) -> int:
    """The number with the most weight, and the earliest of equals."""
    totals = defaultdict[int, float](float)
    for number, weight in zip(numbers, weights, strict=True):
        if number is not None:
            totals[number] += weight
    return max(sorted(totals), key=totals.__getitem__)
