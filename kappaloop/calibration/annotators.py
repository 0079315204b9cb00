"""Agreement between people, and a judge's agreement with those same people."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from kappaloop.calibration.agreement import kappa_of_tables
from kappaloop.calibration.design import Design
from kappaloop.calibration.posterior import draw, observed_shares, summarise
from kappaloop.core.arrays import Flags, Floats, Integers
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import HumanBaseline

Votes = Sequence[Sequence[bool]]
_DISAGREEMENT = 1 - np.eye(2)
_NO_VARIATION = "every label is the same, so chance explains the agreement"


def krippendorff_alpha(votes: Votes, design: Design, *, rng: np.random.Generator) -> Estimate:
    """Nominal alpha (Krippendorff, 2004) of each item's passes and fails, from any number of annotators.

    Items with one vote are left out. Undefined with no other item, or when all their votes are equal.
    """
    items, first, second = _pairs(votes)
    counts = np.array([len(each) for each in votes])
    n = int((counts > 1).sum())
    values = int(counts[counts > 1].sum())
    if n == 0 or np.ptp(np.concatenate([first, second])) == 0:
        return Estimate(n=n, undefined=_NO_VARIATION if n else "no trace has two labels")

    def statistic(shares: Floats) -> Floats:
        tables = shares.reshape(-1, 2, 2)
        coincidences = (tables + tables.transpose(0, 2, 1)) / 2
        return 1 - (1 - kappa_of_tables(coincidences, _DISAGREEMENT)) * (values - 1) / values

    cells = 2 * first + second
    pairs = _design_of_pairs(design, items, 1 / (counts[items] - 1))
    value = statistic(observed_shares(cells, 4, pairs))[0]
    draws = draw(statistic, cells, 4, pairs, rng=rng)
    return summarise(value, draws, n=n, method="Krippendorff's alpha, Dirichlet interval")


def human_baseline(votes: Votes, judge: Flags, design: Design, *, rng: np.random.Generator) -> HumanBaseline | None:
    """Compare kappa between two people with kappa between the judge and one of them.

    Only items with several votes count. Both kappas come from one table of (person, person, judge), so their difference
    has an interval too.
    """
    items, first, second = _pairs(votes)
    n = len(np.unique(items))
    if n == 0:
        return None
    if np.ptp(np.concatenate([first, second])) == 0:
        undefined = Estimate(n=n, undefined=_NO_VARIATION)
        return HumanBaseline(n=n, human_human=undefined, judge_human=undefined, difference=undefined)

    def statistic(shares: Floats) -> Floats:
        tables = shares.reshape(-1, 2, 2, 2)
        between_people = kappa_of_tables(tables.sum(axis=3), _DISAGREEMENT)
        with_judge = kappa_of_tables((tables.sum(axis=1) + tables.sum(axis=2)) / 2, _DISAGREEMENT)
        return np.stack([between_people, with_judge, with_judge - between_people], axis=1)

    cells = 4 * first + 2 * second + judge[items]
    pairs = _design_of_pairs(design, items, 1 / np.bincount(items)[items])
    values = statistic(observed_shares(cells, 8, pairs))[0]
    draws = draw(statistic, cells, 8, pairs, rng=rng)
    human_human, judge_human, difference = (
        summarise(value, drawn, n=n, method="unweighted kappa, joint Dirichlet interval")
        for value, drawn in zip(values, draws.T, strict=True)
    )
    return HumanBaseline(n=n, human_human=human_human, judge_human=judge_human, difference=difference)


def _pairs(votes: Votes) -> tuple[Integers, Integers, Integers]:
    """Every pair of votes on one item: the item, the earlier vote and the later."""
    rows = [(item, *pair) for item, given in enumerate(votes) for pair in combinations(given, 2)]
    items, first, second = np.array(rows, dtype=np.intp).reshape(-1, 3).T
    return items, first, second


def _design_of_pairs(design: Design, items: Integers, shares: Floats) -> Design:
    groups = items if design.groups is None else design.groups[items]
    return Design.of(len(items), weights=design.weights[items] * shares, groups=groups)
