"""What asking all questions in one call does to a judge's agreement with people."""

from collections.abc import Sequence
from dataclasses import replace

from kappaloop.workflows.assessment import Assessment
from kappaloop.workflows.kappa_change import kappa_change


def with_effect_of_fusing(assessments: Sequence[Assessment]) -> list[Assessment]:
    """Compare each fused judge with the one that asks the same question of the same model alone."""
    judges = [each.candidate.judge for each in assessments]
    alone = {
        (j.name, j.model, j.rubric): each for j, each in zip(judges, assessments, strict=True) if j and not j.fused
    }
    return [
        replace(each, kappa_change_by_fusing=kappa_change(other, each))
        if judge and judge.fused and (other := alone.get((judge.name, judge.model, judge.rubric)))
        else each
        for judge, each in zip(judges, assessments, strict=True)
    ]
