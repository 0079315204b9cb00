"""Position bias: does the order in which things are shown move the verdict?"""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr, stdtrit

from kappaloop.calibration.design import Design
from kappaloop.calibration.posterior import draw, summarise
from kappaloop.core.arrays import Floats, Integers
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import PairwiseBias, PositionBias

_SHARE_REPEATED = 0.9
_ENOUGH_REPEATS = 200


def sign_test(positive: int, negative: int) -> float:
    """The exact two-sided p-value that both directions are equally likely."""
    total = positive + negative
    return min(1.0, 2 * float(bdtr(min(positive, negative), total, 0.5))) if total else 1.0


def votes(changes: Floats, design: Design) -> tuple[int, int]:
    """Count the changes that went up, and those that went down. A group counts once, by the sign of its sum."""
    net = np.bincount(_units(design), changes).round(9)
    return int((net > 0).sum()), int((net < 0).sum())


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust a family of p-values by Holm's step-down method (Holm, 1979)."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(1.0, float(p)) for p in stepped[np.argsort(order)]]


def rubric_order_bias(
    original: Floats,
    swapped: Floats,
    repeated: Floats,
    threshold: float | None,
    *,
    design: Design | None = None,
) -> PositionBias | None:
    """Compare scores under the two rubric orders. NaN marks a missing score; None if no item has both.

    `repeated` is a second asking in the original order: the floor that noise alone gives.
    """
    paired = ~np.isnan(original + swapped)
    if not paired.any():
        return None
    design = design or Design.of(len(original))
    shifts = (swapped - original)[paired]
    higher, lower = votes(shifts, design[paired])

    def flip_rate(other: Floats) -> float | None:
        both = ~np.isnan(original + other)
        if threshold is None or not both.any():
            return None
        return float(
            np.average((original[both] >= threshold) != (other[both] >= threshold), weights=design.weights[both])
        )

    # One flip among a few repeats would pass for enough noise to excuse a real bias.
    has_floor = (~np.isnan(original + repeated)).sum() >= min(_SHARE_REPEATED * len(shifts), _ENOUGH_REPEATS)
    return PositionBias(
        n=len(shifts),
        shift=_mean(shifts, design[paired], span=float(np.ptp([original[paired], swapped[paired]])) or 1.0),
        higher=higher,
        lower=lower,
        p_value=sign_test(higher, lower),
        p_adjusted=sign_test(higher, lower),
        flip_rate=flip_rate(swapped),
        noise_flip_rate=flip_rate(repeated) if has_floor else None,
    )


def pairwise_bias(
    original: Floats,
    swapped: Floats,
    *,
    gold: Floats | None = None,
    design: Design | None = None,
    rng: np.random.Generator,
) -> PairwiseBias:
    """Measure a pairwise judge's position bias, from its verdicts in both orders.

    A verdict names a run, not a slot: +1 for the one that the original order shows first, and -1 for the other. A tie
    is 0 and a missing verdict is NaN. Accuracy is the mean over the two orders.
    """
    complete = ~np.isnan(original + swapped)
    design = (design or Design.of(len(original)))[complete]
    gold = (np.full(len(original), np.nan) if gold is None else gold)[complete]
    original = original[complete]
    swapped = swapped[complete]
    n = int(complete.sum())
    lean = (original - swapped) / 2
    p_value = sign_test(*votes(lean, design)) if n else None
    known = ~np.isnan(gold)
    right = ((original == gold).astype(float) + (swapped == gold)) / 2

    preference = Estimate(undefined="no pair has a verdict in both orders")
    if n:
        values = np.linspace(-1, 1, 5)
        cells = (2 * lean + 2).astype(np.intp)
        draws = draw(lambda shares: shares @ values, cells, len(values), design, rng=rng)
        preference = summarise(np.average(lean, weights=design.weights), draws, n=n, method="Dirichlet interval")
    return PairwiseBias(
        n=n,
        incomplete=len(complete) - n,
        consistency=float(np.average(lean == 0, weights=design.weights)) if n else None,
        first_both=int((lean == 1).sum()),
        second_both=int((lean == -1).sum()),
        double_ties=int(((original == 0) & (swapped == 0)).sum()),
        first_slot_preference=preference,
        p_value=p_value,
        p_adjusted=p_value,
        accuracy=float(np.average(right[known], weights=design.weights[known])) if known.any() else None,
        gold_pairs=int(known.sum()),
    )


def _units(design: Design) -> Integers:
    return np.arange(len(design.weights)) if design.groups is None else design.groups


def _mean(values: Floats, design: Design, *, span: float) -> Estimate:
    """A weighted mean with a t interval that treats each group as one observation.

    Where the values never differ, a few unseen ones still could, by as much as `span`.
    """
    units = design.independent_units
    if units < 2:
        return Estimate(n=len(values), undefined="one item or group gives no interval")
    mean = float(np.average(values, weights=design.weights))
    residuals = np.bincount(_units(design), design.weights * (values - mean)) / design.weights.sum()
    margin = float(stdtrit(units - 1, 0.975) * np.sqrt((residuals**2).sum() * units / (units - 1)))
    if margin < 1e-9:
        margin = span * (1 - 0.025 ** (1 / units))
    return Estimate(value=mean, low=mean - margin, high=mean + margin, n=len(values), method="t interval")
