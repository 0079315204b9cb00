"""What a fitted panel makes of its inputs. NaN marks an input that is absent, and a run that gets no score."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from kappaloop.core.arrays import Flags, Floats, Integers
from kappaloop.core.panel import Panel, Stage

ScoresByInput = Mapping[str, Floats]
_QUORUM = 0.5


class Ruling(NamedTuple):
    """For each run: its probability of a pass, the stage that gave it, and whether that stage was sure."""

    probability: Floats
    stage: Integers
    is_sure: Flags


def contributions(stage: Stage, columns: ScoresByInput) -> Floats:
    return np.column_stack([np.interp(columns[term.name], term.scores, term.log_odds) for term in stage.terms])


def log_odds(stage: Stage, columns: ScoresByInput) -> Floats:
    """The log-odds of a pass that one stage gives each run.

    An absent term counts as what the others predict of it, and the result is then less sure. There is no score unless
    the terms that are present account for half of the panel's variance.
    """
    parts = contributions(stage, columns)
    covariance = np.array(stage.covariance)
    total: Floats = stage.intercept + parts.sum(axis=1)
    if not len(lacking := np.flatnonzero(np.isnan(total))):
        return total
    patterns, kinds = np.unique(~np.isnan(parts[lacking]), axis=0, return_inverse=True)
    order = np.argsort(kinds.ravel(), kind="stable")
    for present, rows in zip(
        patterns, np.split(lacking[order], np.cumsum(np.bincount(kinds.ravel()))[:-1]), strict=True
    ):
        shared = covariance[present].sum(axis=1)
        weights = np.linalg.lstsq(covariance[np.ix_(present, present)], shared)[0]
        if present.any() and (explained := weights @ shared) >= _QUORUM * covariance.sum():
            # MacKay's approximation of a logistic curve averaged over a normal error.
            damping = np.sqrt(1 + np.pi / 8 * max(0, covariance.sum() - explained))
            total[rows] = (stage.intercept + parts[np.ix_(rows, present)] @ weights) / damping
    return total


def apply_panel(panel: Panel, columns: ScoresByInput) -> Ruling:
    return rule_on(
        [log_odds(stage, columns) for stage in panel.stages], [s.margin for s in panel.stages], panel.threshold
    )


def rule_on(odds: list[Floats], margins: list[float], threshold: float) -> Ruling:
    """Decide each run from the log-odds of each stage.

    The first stage decides where it is sure. Where it is unsure or has no score, the run goes on to the last.
    """
    first, last = (np.abs(odds[at] - logit(threshold)) >= margins[at] for at in (0, -1))
    return Ruling(expit(np.where(first, odds[0], odds[-1])), np.where(first, 0, len(odds) - 1), first | last)
