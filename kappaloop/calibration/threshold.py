"""The pass threshold, and what it is worth on labels that it was not fitted to."""

import math
from typing import NamedTuple

import numpy as np

from kappaloop.calibration.agreement import kappa_of_tables
from kappaloop.calibration.design import Design
from kappaloop.calibration.posterior import observed_shares
from kappaloop.core.arrays import Flags, Floats, Integers

FOLDS = 5
_ROUNDS = 10
_DISAGREEMENT = 1 - np.eye(2)


class Costs(NamedTuple):
    """The price of each kind of mistake."""

    false_pass: float
    false_fail: float


def fit_threshold(
    scores: Floats, human: Flags, weights: Floats, *, prefer: float | None = None, costs: Costs | None = None
) -> float | None:
    """The threshold with the highest weighted kappa, or the lowest `costs`; a score passes at it or above.

    The labels pick a gap between two neighbouring scores, the middle one if several tie. The cheapest
    choice may also be to pass everything, or nothing. None if the scores or the labels never vary.
    """
    values, tables = tables_by_threshold(scores, human, weights)
    if len(values) < 2 or human.all() or not human.any():
        return None
    if costs is None:
        merit = np.concatenate([[-np.inf], kappa_of_tables(tables[1:-1], _DISAGREEMENT), [-np.inf]])
    else:
        merit = -cost_of_tables(tables, costs) / sum(costs)
    best = np.flatnonzero(merit >= merit.max() - 1e-12)
    if len(gaps := best[(best > 0) & (best < len(values))]):
        return threshold_below(values, int(gaps[len(gaps) // 2]), prefer=prefer)
    return float(values[0]) if best[0] == 0 else math.floor(values[-1]) + 1.0


def tables_by_threshold(scores: Floats, human: Flags, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct scores, and a table of shares, label by verdict, for each possible threshold.

    There is a table for each score as the lowest that passes, and a last one in which nothing passes.
    """
    values, ranks = np.unique(scores, return_inverse=True)
    fails, passes = (np.append(0.0, np.cumsum(np.bincount(ranks, weights * side))) for side in (~human, human))
    tables = np.stack([fails, fails[-1] - fails, passes, passes[-1] - passes], axis=1)
    return values, tables.reshape(-1, 2, 2) / (weights.sum() or 1.0)


def cost_of_tables(tables: Floats, costs: Costs) -> Floats:
    return tables[:, 0, 1] * costs.false_pass + tables[:, 1, 0] * costs.false_fail


def threshold_below(values: Floats, lowest_pass: int, *, prefer: float | None) -> float:
    """A threshold in the gap below `values[lowest_pass]`.

    Labels say nothing within a gap, so it is `prefer` if that lies inside, and otherwise the middle, rounded
    up on a scale of whole numbers.
    """
    below = float(values[lowest_pass - 1])
    above = float(values[lowest_pass])
    if prefer is not None and below < prefer <= above:
        return prefer
    middle = (below + above) / 2
    if (values == values.round()).all():
        return float(math.ceil(middle))
    # The shortest decimal near the middle, so that the threshold that people read is the one applied.
    rounded = (round(middle, digits) for digits in range(1, 16))
    return next((value for value in rounded if abs(value - middle) < (above - below) / 4), above)


def cross_fitted_kappa(
    scores: Floats,
    human: Flags,
    design: Design,
    *,
    prefer: float | None = None,
    costs: Costs | None = None,
    rng: np.random.Generator,
) -> float:
    """Kappa when each item is judged by a threshold fitted without its fold."""
    tables = cross_fitted_tables(scores, human, design, prefer=prefer, costs=costs, rng=rng)
    return float(kappa_of_tables(tables, _DISAGREEMENT).mean())


def cross_fitted_tables(
    scores: Floats, human: Flags, design: Design, *, prefer: float | None, costs: Costs | None, rng: np.random.Generator
) -> Floats:
    """Tables of label by verdict, in which each item is judged by a threshold fitted without its fold.

    There is one table for each of ten splits, pooled over its five folds. Their mean hardly depends on the seed.
    """
    fallback = float(np.median(scores)) if prefer is None else prefer
    tables = []
    for _ in range(_ROUNDS):
        folds = assign_folds(design, rng=rng)
        passed = np.empty(len(scores), dtype=bool)
        for fold in range(FOLDS):
            rest = folds != fold
            threshold = fit_threshold(scores[rest], human[rest], design.weights[rest], prefer=prefer, costs=costs)
            passed[~rest] = scores[~rest] >= (fallback if threshold is None else threshold)
        tables.append(observed_shares(2 * human.astype(np.intp) + passed, 4, design))
    return np.reshape(tables, (-1, 2, 2))


def assign_folds(design: Design, *, rng: np.random.Generator) -> Integers:
    """Deal whole groups, or single items, into folds that are balanced within strata."""
    units = np.arange(len(design.strata)) if design.groups is None else design.groups
    stratum_of_unit = design.strata[np.unique(units, return_index=True)[1]]
    order = np.lexsort((rng.random(len(stratum_of_unit)), stratum_of_unit))
    return (np.argsort(order) % FOLDS)[units]
