"""Whether a metric differs between two sets of runs by more than chance."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from kappaloop.core.arrays import Flags, Floats
from kappaloop.metrics.intervals import Groups

# Sums of floats differ by this share of their size when nothing differs.
_ROUNDING = 1e-9


class Entries(NamedTuple):
    """A metric's values, as a `Column` holds them. A negative group is one run, which no other set of runs shares."""

    totals: Floats
    overs: Floats
    groups: Groups

    def only(self, chosen: Flags) -> "Entries":
        return Entries(self.totals[chosen], self.overs[chosen], self.groups[chosen])


class Change(NamedTuple):
    """Whether the new runs' values are the higher, and the two-sided p-value of no difference."""

    is_rise: bool
    p_value: float


def above(values: Floats, cut: float) -> Floats:
    """1 for a value above the cut, and a half for one on it, as many are when runs end at a time limit."""
    return np.where(values == cut, 0.5, values > cut)


def change_between(old: Entries, new: Entries, quantile: float | None = None) -> Change | None:
    """Test for a difference in the mean, or in a quantile. None if a side has fewer than two groups with a value.

    It is a score test with a variance by group, so runs of one task count once, and tasks that both sides ran are
    paired. For paired passes and fails it is McNemar's test. A quantile is tested as in Mood's median test, by the
    share of each side that lies above the quantile of both together.
    """
    old, new = (side.only(side.overs > 0) for side in (old, new))
    counts = np.array([len(np.unique(side.groups)) for side in (old, new)])
    if counts.min() < 2:
        return None
    if quantile is not None:
        cut = float(np.quantile(np.concatenate([old.totals, new.totals]), quantile))
        old, new = (side._replace(totals=above(side.totals, cut)) for side in (old, new))
    mean = (old.totals.sum() + new.totals.sum()) / (old.overs.sum() + new.overs.sum())
    apart = np.where(new.groups < 0, new.groups + min(old.groups.min(), 0), new.groups)
    names, codes = np.unique(np.concatenate([old.groups, apart]), return_inverse=True)
    # How far each group pulls its side from the mean of both.
    pulls = np.array(
        [
            np.bincount(side_codes, side.totals - mean * side.overs, len(names)) / side.overs.sum()
            for side, side_codes in zip((old, new), np.split(codes, [len(old.groups)]), strict=True)
        ]
    )
    gaps = pulls[1] - pulls[0]
    if abs(gaps.sum()) <= _ROUNDING * abs(mean):
        return Change(False, 1.0)
    # A small side may happen to show no spread, so it is taken to vary at least as much as both do together.
    variances = (pulls**2).sum(axis=1)
    pooled = (variances * counts**2).sum() / counts.prod()
    variance = (gaps**2).sum() * max(1, pooled / variances.sum())
    return Change(bool(gaps.sum() > 0), float(2 * ndtr(-abs(gaps.sum()) / np.sqrt(variance))))
