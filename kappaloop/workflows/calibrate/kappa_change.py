"""The difference in kappa between two versions of a judge."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kappaloop.calibration.agreement import kappa_difference
from kappaloop.core.estimate import Estimate
from kappaloop.workflows.calibrate.assessment import Assessment


def kappa_change(old: Assessment, new: Assessment) -> Estimate:
    """Estimate the new version's kappa minus the old one's, on the labels that may be used to measure both.

    Each version passes runs at its own threshold. Fitting a threshold flatters a finer score more than a coarse one, so
    the interval is stretched by the difference in how much the two were flattered.
    """
    old_threshold = old.evidence.threshold
    new_threshold = new.evidence.threshold
    if old_threshold is None or new_threshold is None or None in (old.evidence.kappa.value, new.evidence.kappa.value):
        return Estimate(undefined="one of the two has no kappa")
    new_observations = new.judged.observations
    old_observations = old.judged.observations
    old_labelled_scores = np.where(np.isnan(old_observations.human), np.nan, old_observations.scores)
    old_score_by_trace = {
        each.trace_id: score for each, score in zip(old.judged.verdicts, old_labelled_scores, strict=True)
    }
    old_scores = np.array([old_score_by_trace.get(each.trace_id) for each in new.judged.verdicts], dtype=float)
    items, design = new_observations.sample(~np.isnan(new_observations.human) & ~np.isnan(old_scores))
    human = new_observations.human[items] == 1
    rng = np.random.default_rng(new.seed)
    change = kappa_difference(
        human,
        old_scores[items] >= old_threshold,
        new_observations.scores[items] >= new_threshold,
        design=design,
        rng=rng,
    )
    if change.low is None or change.high is None:
        return change
    shift = _optimism(old) - _optimism(new)
    return replace(change, low=change.low + min(shift, 0), high=change.high + max(shift, 0))


def _optimism(assessment: Assessment) -> float:
    """How much higher kappa looks on the labels that the threshold was fitted to than on held-out ones."""
    return max(0.0, (assessment.evidence.kappa_in_sample.value or 0) - (assessment.evidence.kappa.value or 0))


def with_effect_of_fusing(assessments: Sequence[Assessment]) -> list[Assessment]:
    """Compare each fused judge with the one that asks the same question of the same model alone."""
    unfused = {
        (judge.name, judge.model, judge.rubric): assessment
        for assessment in assessments
        if (judge := assessment.judged.judge) and not judge.fused
    }

    def with_effect(assessment: Assessment) -> Assessment:
        judge = assessment.judged.judge
        if judge is None or not judge.fused:
            return assessment
        alone = unfused.get((judge.name, judge.model, judge.rubric))
        return replace(assessment, kappa_change_by_fusing=kappa_change(alone, assessment)) if alone else assessment

    return [with_effect(assessment) for assessment in assessments]
