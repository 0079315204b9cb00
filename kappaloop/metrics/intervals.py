"""Intervals for a metric's mean or quantile. They take no seed.

Each run brings a `total` and what it is `over`. Runs with the same number in `groups` are not independent.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, stdtrit

from kappaloop.core.arrays import Floats
from kappaloop.core.estimate import Estimate

Groups = NDArray[np.intp]
_TAIL = 0.025


def mean_of(totals: Floats, overs: Floats, groups: Groups, *, ceiling: float | None) -> Estimate:
    """The sum of `totals` over the sum of `overs`. With a `ceiling`, values lie from 0 up to it."""
    if not overs.sum():
        return Estimate(n=len(totals), undefined="there is nothing to divide by")
    value = float(totals.sum() / overs.sum())
    sums, sizes = by_group(groups, totals, overs)
    if ceiling:
        low, high = share_bounds(sums / ceiling, sizes)
        low = ceiling * low
        high = ceiling * high
        method = "Clopper-Pearson, extended to fractions and groups"
    elif np.count_nonzero(sizes) < 2:
        return Estimate(value=value, n=len(totals), note="one run or group gives no interval")
    else:
        low, high = _amount_bounds(sums, sizes)
        method = "Student's t, widened for skew"
    return Estimate(value=value, low=min(low, value), high=max(high, value), n=len(totals), method=method)


def quantile_of(samples: Floats, groups: Groups, share: float) -> Estimate:
    """A quantile of the samples, with the interval of Woodruff (1952).

    That is the interval of the share of samples below the quantile, read back as quantiles.
    """
    value = float(np.quantile(samples, share))
    sizes = by_group(groups, np.ones(len(samples)))[0]
    ranks = samples.argsort(kind="stable").argsort()
    below = np.clip(share * len(samples) - ranks, 0, 1)
    least, most = share_bounds(by_group(groups, below)[0], sizes)
    # With fewer, even the largest sample is too often below the true quantile.
    if max(share, 1 - share) ** len(sizes) > _TAIL:
        needed = int(np.ceil(np.log(_TAIL) / np.log(max(share, 1 - share))))
        return Estimate(value=value, n=len(samples), note=f"an interval takes {needed} runs or groups")
    low = np.quantile(samples, least, method="lower")
    high = np.quantile(samples, most, method="higher")
    return Estimate(
        value=value, low=min(float(low), value), high=max(float(high), value), n=len(samples), method="Woodruff"
    )


def by_group(groups: Groups, *columns: Floats) -> list[Floats]:
    """Each column's sum within each group that is present."""
    codes = np.unique(groups, return_inverse=True)[1]
    return [np.bincount(codes, column).astype(float) for column in columns]


def share_bounds(sums: Floats, sizes: Floats) -> tuple[float, float]:
    """The two ends of a 95% interval for a share, from each group's sum and size.

    Each end adds one unseen group at that extreme, and fits a Beta to the Bayesian bootstrap's mean and variance. For
    single runs that pass or fail, this is exactly Clopper and Pearson's interval.
    """
    sums = sums[sizes > 0]
    sizes = sizes[sizes > 0]
    # A group met by chance is more likely a large one.
    sizes_with_unseen = np.append(sizes, (sizes**2).sum() / sizes.sum())
    ends = []
    for extreme, tail in ((0.0, _TAIL), (1.0, 1 - _TAIL)):
        with_unseen = np.append(sums, extreme * sizes_with_unseen[-1])
        total = sizes_with_unseen.sum()
        mean = with_unseen.sum() / total
        count = len(with_unseen)
        variance = ((with_unseen - mean * sizes_with_unseen) ** 2).sum() / total**2 * count / (count + 1)
        if variance < 1e-24:
            ends.append(extreme)
            continue
        worth = max(mean * (1 - mean) / variance - 1, 1e-3)
        ends.append(float(betaincinv(mean * worth, (1 - mean) * worth, tail)))
    return ends[0], ends[1]


def _amount_bounds(sums: Floats, sizes: Floats, *, is_signed: bool = False) -> tuple[float, float]:
    """The two ends of a 95% interval for the mean of an amount, from each group's sum and size.

    Costs and lengths have a long upper tail, which Student's interval alone misses. So each end is the wider of
    Student's and of Hall's (1992) correction for skew.
    """
    count = len(sums)
    value = sums.sum() / sizes.sum()
    residuals = (sums - value * sizes) / sizes.mean()
    spread = residuals.std(ddof=1)
    if spread < 1e-12 * abs(value) or not spread:
        # So few could still differ, and nothing says by how much: take it to be the value's own size, or 1.
        reach = (1 - _TAIL ** (1 / count)) * (abs(value) or 1)
        return float(value - reach if value or is_signed else 0), float(value + reach)
    skew = (residuals**3).mean() / spread**3 / np.sqrt(count)
    t = stdtrit(count - 1, 1 - _TAIL)
    ends = np.array([t, -t])
    corrected = 3 / skew * (np.cbrt(1 + skew * (ends - skew / 6)) - 1) if abs(skew) > 1e-6 else ends
    low, high = value - np.array([max(t, corrected[0]), min(-t, corrected[1])]) * spread / np.sqrt(count)
    return float(max(low, 0) if sums.min() >= 0 and not is_signed else low), float(high)


def paired_difference(differences: Floats, *, ceiling: float | None) -> Estimate:
    """The mean of independent differences between values that lie from 0 up to any `ceiling`."""
    ones = np.ones(len(differences))
    method = "paired by task"
    if ceiling:
        low, high = (ceiling * (2 * end - 1) for end in share_bounds((differences / ceiling + 1) / 2, ones))
    else:
        low, high = _amount_bounds(differences, ones, is_signed=True)
    value = float(differences.mean())
    return Estimate(value=value, low=min(low, value), high=max(high, value), n=len(ones), method=method)


def unpaired_difference(new: Estimate, old: Estimate) -> Estimate:
    """The difference between two independent estimates, with the interval of Zou and Donner (2008).

    The distances from each value to the ends of its interval are added in squares.
    """
    if new.value is None or old.value is None:
        return Estimate(undefined=new.undefined or f"in the baseline, {old.undefined}")
    value = new.value - old.value
    if new.low is None or new.high is None or old.low is None or old.high is None:
        return Estimate(value=value, n=new.n, note=new.note or old.note)
    down = np.hypot(new.value - new.low, old.high - old.value)
    up = np.hypot(new.high - new.value, old.value - old.low)
    return Estimate(value=value, low=float(value - down), high=float(value + up), n=new.n, method="not paired")
