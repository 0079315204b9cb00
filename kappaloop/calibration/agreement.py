"""Cohen's kappa (Cohen, 1960; weighted, 1968) and the rates behind it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from kappaloop.calibration.design import Design
from kappaloop.calibration.posterior import STRATUM_PRIOR_MASS, draw, observed_shares, summarise
from kappaloop.core.arrays import Flags, Floats
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import YOUDEN_RISK, Confusion, ErrorRates

Weights = Literal["linear", "quadratic"]
_PRIOR_AGREEMENT = 0.75


@dataclass(frozen=True)
class Rates:
    """How a judge's passes and fails line up with the labels'."""

    confusion: Confusion | None
    tpr: Estimate
    tnr: Estimate
    error_rates: ErrorRates | None
    youden_floor: float | None = None


def cohen_kappa(
    first: ArrayLike,
    second: ArrayLike,
    *,
    scale: Sequence[float],
    weights: Weights | None = None,
    design: Design | None = None,
    rng: np.random.Generator,
) -> Estimate:
    """Chance-corrected agreement of two raters whose values lie on the ascending `scale`.

    With `weights`, a disagreement costs the distance between the two values, or its square, so levels
    that nobody used change nothing. Undefined with no items, or when both raters give one and the same
    value throughout.
    """
    rows = np.searchsorted(scale, np.asarray(first))
    columns = np.searchsorted(scale, np.asarray(second))
    n = len(rows)
    size = len(scale)
    if n == 0:
        return Estimate(undefined="no item has a value from both sides")
    constant = [np.ptp(side) == 0 for side in (rows, columns)]
    if all(constant) and rows[0] == columns[0]:
        return Estimate(n=n, undefined="both sides gave one and the same value throughout, so chance explains it all")
    distance = np.abs(np.subtract.outer(scale, scale, dtype=float))
    penalty = {None: distance > 0, "linear": distance, "quadratic": distance**2}[weights].astype(float)
    design = design or Design.of(n)
    cells = rows * size + columns

    def statistic(shares: Floats) -> Floats:
        return kappa_of_tables(shares.reshape(-1, size, size), penalty)

    estimate = summarise(
        0.0 if any(constant) else statistic(observed_shares(cells, size**2, design))[0],
        draw(statistic, cells, size**2, design, rng=rng),
        n=n,
        method=f"{weights or 'unweighted'} kappa, Dirichlet interval",
        note="one side gave the same value throughout, so kappa is 0 whatever the other did" if any(constant) else None,
    )
    if not design.is_stratified and design.groups is None:
        return estimate
    # An even prior pulls towards zero when it is added to every stratum, or counted in whole groups. So the
    # upper end has one that leans to agreement.
    lean = np.where(np.eye(size), _PRIOR_AGREEMENT / size, (1 - _PRIOR_AGREEMENT) / (size**2 - size)).ravel()
    leaning = draw(statistic, cells, size**2, design, rng=rng, prior=STRATUM_PRIOR_MASS * lean)
    return replace(estimate, high=max(estimate.high or 0.0, float(np.nanquantile(leaning, 0.975))))


def kappa_difference(
    human: Flags,
    first: Flags,
    second: Flags,
    *,
    design: Design | None = None,
    tail: float = 0.025,
    rng: np.random.Generator,
) -> Estimate:
    """The kappa of `second` with the labels, less that of `first`, on the same items."""
    if human.all() or not human.any():
        return Estimate(n=len(human), undefined="the shared labels need both passes and fails")
    design = design or Design.of(len(human))
    cells = 4 * human.astype(np.intp) + 2 * first + second
    penalty = 1 - np.eye(2)

    def statistic(shares: Floats) -> Floats:
        tables = shares.reshape(-1, 2, 2, 2)
        return kappa_of_tables(tables.sum(axis=2), penalty) - kappa_of_tables(tables.sum(axis=3), penalty)

    value = statistic(observed_shares(cells, 8, design))[0]
    draws = draw(statistic, cells, 8, design, rng=rng)
    return summarise(value, draws, n=len(human), method="paired difference of kappas, Dirichlet interval", tail=tail)


def weighted_kappa_value(human: Flags | Floats, passed: Flags, weights: Floats) -> float | None:
    """Cohen's kappa on items that have `weights`, as a bare number with no interval.

    `human` may hold each item's chance of a pass, which gives the kappa to expect.
    """
    if not (total := weights.sum()):
        return None
    people, judge, both = (float(weights @ each / total) for each in (human, passed, human * passed))
    chance_of_discord = people + judge - 2 * people * judge
    return 2 * (both - people * judge) / chance_of_discord if chance_of_discord > 1e-12 else None


def kappa_of_tables(tables: Floats, penalty: Floats) -> Floats:
    """Kappa of each table of shares in a stack; NaN where chance agreement is total."""
    observed = (tables * penalty).sum(axis=(1, 2))
    expected = ((tables.sum(axis=2) @ penalty) * tables.sum(axis=1)).sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(1 - observed / expected)


def rates(human: Flags, judge: Flags, *, design: Design | None = None, rng: np.random.Generator) -> Rates:
    """The confusion counts of a judge against the labels, and its true positive and true negative rates.

    TPR is the share of labelled passes that the judge passes. TNR is the share of labelled fails that it fails.
    """
    design = design or Design.of(len(human))
    cells = 2 * human.astype(np.intp) + judge
    true_fail, false_pass, false_fail, true_pass = np.bincount(cells, minlength=4).tolist()
    shares = observed_shares(cells, 4, design)
    draws = draw(lambda shares: shares, cells, 4, design, rng=rng)

    def rate(right: int, wrong: int, n: int, kind: str) -> tuple[Estimate, tuple[float, float] | None]:
        if n == 0:
            return Estimate(undefined=f"no label is a {kind}"), None
        drawn = draws[:, right] / (draws[:, right] + draws[:, wrong])
        value = shares[right] / (shares[right] + shares[wrong])
        mean = float(drawn.mean())
        size = mean * (1 - mean) / float(drawn.var()) - 1
        return summarise(value, drawn, n=n, method="Dirichlet interval"), (mean * size, (1 - mean) * size)

    tpr, tpr_beta = rate(3, 2, true_pass + false_fail, "pass")
    tnr, tnr_beta = rate(0, 1, true_fail + false_pass, "fail")
    confusion = Confusion(true_pass=true_pass, false_pass=false_pass, false_fail=false_fail, true_fail=true_fail)
    if not (tpr_beta and tnr_beta):
        return Rates(confusion, tpr, tnr, None)
    if design.groups is None and design.is_uniform:
        floor = _youden_floor(confusion)
    else:
        drawn_youden = draws[:, 3] / draws[:, 2:].sum(axis=1) - draws[:, 1] / draws[:, :2].sum(axis=1)
        floor = float(np.nanquantile(drawn_youden, YOUDEN_RISK))
    return Rates(confusion, tpr, tnr, ErrorRates(tpr=tpr_beta, tnr=tnr_beta), floor)


def _youden_floor(counts: Confusion) -> float:
    """The lower bound of TPR + TNR - 1, from independent labels of a uniform sample."""
    right = np.array([counts.true_pass, counts.true_fail])
    total = right + np.array([counts.false_fail, counts.false_pass])
    shares = (right + 0.5) / (total + 1)
    return float(shares.sum() - 1 + ndtri(YOUDEN_RISK) * np.sqrt((shares * (1 - shares) / (total + 2)).sum()))
