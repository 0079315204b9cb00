"""The difference in kappa between two versions of a judge."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kappaloop.calibration.agreement import kappa_difference
from kappaloop.core.estimate import Estimate
from kappaloop.workflows.calibrate.assessment import Assessment


def kappa_change(old: Assessment, new: Assessment) -> Estimate:
    """On the labels that may certify both, each at its own threshold.

    A finer score gains more from fitting a threshold, so the interval is stretched by the difference in that gain.
    """
    before = old.evidence.threshold
    after = new.evidence.threshold
    if before is None or after is None or None in (old.evidence.kappa.value, new.evidence.kappa.value):
        return Estimate(undefined="one of the two has no kappa")
    observations = new.judged.observations
    other = old.judged.observations
    usable = np.where(np.isnan(other.human), np.nan, other.scores)
    by_trace = {each.trace_id: score for each, score in zip(old.judged.verdicts, usable, strict=True)}
    scores = np.array([by_trace.get(each.trace_id) for each in new.judged.verdicts], dtype=float)
    items, design = observations.sample(~np.isnan(observations.human) & ~np.isnan(scores))
    human = observations.human[items] == 1
    rng = np.random.default_rng(new.seed)
    found = kappa_difference(
        human, scores[items] >= before, observations.scores[items] >= after, design=design, rng=rng
    )
    if found.low is None or found.high is None:
        return found
    shift = _optimism(old) - _optimism(new)
    return replace(found, low=found.low + min(shift, 0), high=found.high + max(shift, 0))


def _optimism(assessment: Assessment) -> float:
    return max(0.0, (assessment.evidence.kappa_in_sample.value or 0) - (assessment.evidence.kappa.value or 0))


def with_effect_of_fusing(assessments: Sequence[Assessment]) -> list[Assessment]:
    """Compare each fused judge with the one that asks the same question of the same model alone."""
    judges = [each.judged.judge for each in assessments]
    alone = {
        (j.name, j.model, j.rubric): each for j, each in zip(judges, assessments, strict=True) if j and not j.fused
    }
    return [
        replace(each, kappa_change_by_fusing=kappa_change(other, each))
        if judge and judge.fused and (other := alone.get((judge.name, judge.model, judge.rubric)))
        else each
        for judge, each in zip(judges, assessments, strict=True)
    ]
