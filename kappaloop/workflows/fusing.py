"""What asking all questions in one call does to a judge's agreement with people."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kappaloop.calibration.agreement import kappa_difference
from kappaloop.core.estimate import Estimate
from kappaloop.workflows.assessment import Assessment


def with_effect_of_fusing(assessments: Sequence[Assessment]) -> list[Assessment]:
    """Compare each fused judge with the one that asks the same question of the same model alone."""
    judges = [each.candidate.judge for each in assessments]
    alone = {
        (j.name, j.model, j.rubric): each for j, each in zip(judges, assessments, strict=True) if j and not j.fused
    }
    return [
        replace(each, kappa_change_by_fusing=_change(other, each))
        if judge and judge.fused and (other := alone.get((judge.name, judge.model, judge.rubric)))
        else each
        for judge, each in zip(judges, assessments, strict=True)
    ]


def _change(alone: Assessment, fused: Assessment) -> Estimate:
    """On the labelled traces that both scored, each at its own threshold."""
    before, after = alone.evidence.threshold, fused.evidence.threshold
    if before is None or after is None or None in (alone.evidence.kappa.value, fused.evidence.kappa.value):
        return Estimate(undefined="one of the two has no kappa")
    seen, by_trace = fused.candidate.observations, {each.trace_id: each.score for each in alone.candidate.verdicts}
    scores = np.array([by_trace.get(each.trace_id) for each in fused.candidate.verdicts], dtype=float)
    items, design = seen.sample(~np.isnan(seen.human) & ~np.isnan(scores))
    human, rng = seen.human[items] == 1, np.random.default_rng(fused.seed)
    return kappa_difference(human, scores[items] >= before, seen.scores[items] >= after, design=design, rng=rng)
