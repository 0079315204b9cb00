"""Strata, and one order of drawing that is a valid stratified sample wherever it stops."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from kappaloop.core.arrays import Floats, Integers

MOST_STRATA = 8
_FEWEST_PER_STRATUM = 2
_SMALLEST_STRATUM_SHARE = 0.01
# 1 would be a uniform sample. 0.5 suits kappa a little better, and the pass rate a little worse.
_ALLOCATION_POWER = 0.6


def stratify(scores: Floats, has_plan: NDArray[np.bool_]) -> Integers:
    """Give each trace a stratum, by whether it has a plan and by the worst rank that any judge gave it.

    `scores` has a row per trace and a column per judge, with NaN where there is none. The worst ranks are cut into
    bands, which are narrow at the low end. Bands for each judge, in every combination, would give more strata than a
    sample can fill.
    """
    # Ranks put judges on one scale. A trace with no score at all joins the lowest band.
    ranks = rankdata(scores, method="max", axis=0, nan_policy="omit") / np.maximum((~np.isnan(scores)).sum(axis=0), 1)
    worst = np.nan_to_num(np.fmin.reduce(ranks, axis=1))
    sides = np.unique(has_plan)
    strata = np.zeros(len(worst), dtype=np.intp)
    for index, side in enumerate(sides):
        strata[has_plan == side] = index * MOST_STRATA + _bands(worst[has_plan == side], MOST_STRATA // len(sides))
    return np.unique(strata, return_inverse=True)[1]


def draw_order(strata: Integers, questions: Integers, *, rng: np.random.Generator) -> Integers:
    """The order in which to draw the population. `questions` counts those that apply to each trace.

    Each stratum is shuffled, gives two traces first, and then takes turns (by the Sainte-Lague rule) in
    proportion to a power of the questions that it holds. So rare strata are over-sampled, and so are traces
    that serve more judges. No label is read, which keeps later rounds valid.
    """
    shuffled = rng.permutation(len(strata))
    turn = np.empty(len(strata))
    for stratum in np.unique(strata):
        members = shuffled[strata[shuffled] == stratum]
        turn[members] = np.arange(len(members))
    priority = (turn + 0.5) / np.bincount(strata, questions)[strata] ** _ALLOCATION_POWER
    return np.lexsort((strata, priority, np.minimum(turn, _FEWEST_PER_STRATUM)))


def _bands(values: Floats, count: int) -> Integers:
    """Sort the values into at most `count` bands, and return the band of each.

    Cuts fall between distinct values only, so that a rare low score is not lost among the ties of a common one.
    """
    _, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if len(sizes) <= count:
        return codes
    # Traces that every judge rates best are a kind of their own, where there are enough of them.
    cuts = [len(sizes) - 2] if sizes[-1] >= _SMALLEST_STRATUM_SHARE * len(values) else []
    rest = count - len(cuts)
    below = np.cumsum(sizes[: len(sizes) - len(cuts)])
    places = np.sqrt(below[:-1] / below[-1])
    for target in np.arange(1, rest) / rest:
        cuts.append(int(np.abs(places - target).argmin()))
        places[cuts[-1]] = np.inf
    return np.searchsorted(sorted(cuts), codes)
