"""Counting labels by agent version and by the judge's verdict, which is all that a rate on other runs needs."""

from collections.abc import Sequence

import numpy as np

from kappaloop.calibration.design import Design
from kappaloop.calibration.evidence import MOST_UNSEEN, Observations
from kappaloop.calibration.posterior import worth_of_few_groups
from kappaloop.core.arrays import Flags
from kappaloop.core.evidence import Evidence
from kappaloop.core.version_labels import Outcomes, VersionLabels

_PLACES = 4


def count_labels(
    agent_version: str | None, judged: Flags, passed: Flags, human: Flags, design: Design, *, is_fresh: bool = False
) -> VersionLabels:
    """Count one version's labels. `judged` has the judge's verdict on all its runs, and the rest on the labelled."""
    worth = _worth_within_groups(passed, human, design)

    def outcomes(side: Flags) -> Outcomes:
        weights = design.weights[side]
        # Unequal weights are worth fewer labels (Kish, 1965).
        scale = worth * weights.sum() / (weights**2).sum() if side.any() else 0.0
        passes, fails = (round(float(scale * weights[label[side]].sum()), _PLACES) for label in (human, ~human))
        return Outcomes(passes=passes, fails=fails)

    return VersionLabels(
        agent_version=agent_version,
        is_fresh=is_fresh,
        labels=len(human),
        runs=len(judged),
        judge_pass_rate=round(float(judged.mean()), _PLACES),
        where_judge_fails=outcomes(~passed),
        where_judge_passes=outcomes(passed),
    )


def labels_by_version(
    observations: Observations, versions: Sequence[str | None], threshold: float | None
) -> list[VersionLabels]:
    """Count the labels of each version that has any. `versions` names each item's, or is empty if none is named."""
    labelled, design = observations.sample(~np.isnan(observations.human))
    if threshold is None or design.unseen > MOST_UNSEEN:
        return []
    names = np.array(versions or [None] * len(observations.scores), dtype=object)
    passed = observations.scores >= threshold
    eligible = observations.eligible
    samples = []
    for name in sorted(set(names[labelled]), key=lambda name: name or ""):
        is_own = names[labelled] == name
        own = labelled[is_own]
        judged = passed[eligible[names[eligible] == name]]
        samples.append(count_labels(name, judged, passed[own], observations.human[own] == 1, design[is_own]))
    return samples


def labels_in(evidence: Evidence) -> list[VersionLabels]:
    """Rebuild the counts from the figures of a calibration file that is too old to hold them. It names no version.

    The confusion counts ignore a sample's weights, and the TPR, the TNR and their Beta distributions do not.
    """
    counts = evidence.confusion
    tpr = evidence.tpr.value
    tnr = evidence.tnr.value
    if counts is None or evidence.error_rates is None or tpr is None or tnr is None:
        return []
    is_weighted = not np.allclose(
        [tpr, tnr], [counts.true_pass / evidence.human_passes, counts.true_fail / evidence.human_fails]
    )
    passing = evidence.human_passes / evidence.n
    if is_weighted and evidence.pass_rate.value is not None:
        passing = evidence.pass_rate.value
    worth = min(evidence.n, sum(evidence.error_rates.tpr) + sum(evidence.error_rates.tnr))
    passes = worth * passing
    fails = worth - passes
    sample = VersionLabels(
        agent_version=None,
        labels=evidence.n,
        runs=evidence.pass_rate.n,
        judge_pass_rate=evidence.raw_pass_rate or 0.0,
        where_judge_fails=Outcomes(passes=passes * (1 - tpr), fails=fails * tnr),
        where_judge_passes=Outcomes(passes=passes * tpr, fails=fails * (1 - tnr)),
    )
    return [sample]


def _worth_within_groups(passed: Flags, human: Flags, design: Design) -> float:
    """What a label is worth, from 0 to 1, given how far the judge's mistakes fall together within groups.

    It is the variance of the mean residual if labels were independent, over its variance by group.
    """
    if design.groups is None:
        return 1.0
    if design.independent_units < 2:
        return 1 / len(human)
    weights = design.weights / design.weights.mean()
    sides = passed.astype(np.intp)
    expected = (np.bincount(sides, weights * human) + 0.5) / (np.bincount(sides, weights) + 1)
    residuals = weights * (human - expected[sides])
    by_group = (np.bincount(design.groups, residuals) ** 2).sum()
    return float((residuals**2).sum() / max(by_group / worth_of_few_groups(design), (residuals**2).sum()))
