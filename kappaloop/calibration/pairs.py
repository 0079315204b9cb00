"""What a judge's verdicts on pairs say, once those that depend on the order count as ties."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kappaloop.calibration.agreement import cohen_kappa
from kappaloop.calibration.bias import pairwise_bias, sign_test, votes
from kappaloop.calibration.design import Design
from kappaloop.calibration.probes import mean_of
from kappaloop.core.arrays import Flags, Floats
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import PairwiseBias


@dataclass(frozen=True, kw_only=True)
class PairObservations:
    """What a judge and people said of each pair of runs.

    A value is +1 for the candidate, -1 for the baseline, 0 for a tie, and NaN for no answer. The original order shows
    the candidate first. `people` is people's preference, and `outcome` names the run that succeeded where only one did.
    """

    original: Floats
    swapped: Floats
    people: Floats
    outcome: Floats
    design: Design

    @cached_property
    def winner(self) -> Floats:
        """The verdict that both orders give, or else a tie."""
        agreed = np.where(self.original == self.swapped, self.original, 0.0)
        return np.where(np.isnan(self.original + self.swapped), np.nan, agreed)

    def __getitem__(self, chosen: Flags) -> "PairObservations":
        return PairObservations(
            original=self.original[chosen],
            swapped=self.swapped[chosen],
            people=self.people[chosen],
            outcome=self.outcome[chosen],
            design=self.design[chosen],
        )


@dataclass(frozen=True, kw_only=True)
class WinRate:
    """The share of pairs won, where a tie counts half. `p_value` is the exact sign test of wins against losses."""

    win_rate: Estimate
    wins: int
    losses: int
    ties: int
    p_value: float | None


def win_rate(results: Floats, design: Design, *, rng: np.random.Generator) -> WinRate:
    known = ~np.isnan(results)
    results = results[known]
    design = design[known]
    if design.independent_units < 2:
        why = "one task gives no interval" if len(results) else "no pair has a verdict in both orders"
        rate = Estimate(n=len(results), undefined=why)
    else:
        rate = mean_of((results + 1) / 2, (0.0, 1.0), design, rng=rng)
    return WinRate(
        win_rate=rate,
        wins=int((results > 0).sum()),
        losses=int((results < 0).sum()),
        ties=int((results == 0).sum()),
        p_value=sign_test(*votes(results, design)) if len(results) else None,
    )


def slot_bias(pairs: PairObservations, *, rng: np.random.Generator) -> PairwiseBias:
    return pairwise_bias(pairs.original, pairs.swapped, gold=pairs.people, design=pairs.design, rng=rng)


def pairwise_kappa(pairs: PairObservations, *, rng: np.random.Generator) -> Estimate:
    """Agreement of the judge's winner with people's, where a tie is a third answer."""
    both = pairs[~np.isnan(pairs.winner + pairs.people)]
    n = len(both.people)
    if n == 0:
        return Estimate(undefined="no compared pair has a preference from a person")
    if np.ptp(both.people) == 0:
        return Estimate(n=n, undefined="people gave the same answer on every pair")
    if both.design.independent_units < 2:
        return Estimate(n=n, undefined="all the preferences are on one task")
    return cohen_kappa(both.people, both.winner, scale=(-1, 0, 1), design=both.design, rng=rng)
