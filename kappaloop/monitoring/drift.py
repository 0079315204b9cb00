"""Whether values have moved from their baseline in the bad direction. Arrays in, findings out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.special import ndtr, stdtr

from kappaloop.core.arrays import Floats
from kappaloop.core.measurement import Direction

Method = Literal["t-test", "z-score"]
LEAST_BASELINE = 100
LEAST_TREND_WINDOWS = 8
_LEAST_CHANGE = 0.05
_STEP_P = 0.01
_Z = 2.0
_TREND_P = 0.0005
# Sums of floats put a change of exactly the least size on either side of it.
_ROUNDING = 1e-9


class Baseline(NamedTuple):
    n: int
    mean: float
    variance: float

    @classmethod
    def of(cls, values: Floats) -> Self:
        return cls(len(values), float(values.mean()), float(values.var(ddof=1)) if len(values) > 1 else 0.0)


class Shift(NamedTuple):
    """The result of one test for drift. `worse_by` is positive where the values got worse."""

    worse_by: float
    p_value: float
    is_breach: bool


@dataclass(frozen=True, kw_only=True)
class Detector:
    """Tests whether values have become worse than their baseline, in a step or as a trend.

    With no `min_change`, a change must be 0.05 for a share, and otherwise 5% of the baseline's mean.
    """

    better: Direction = "higher"
    is_share: bool = True
    method: Method = "t-test"
    min_change: float | None = None

    @property
    def windows_in_a_row(self) -> int:
        return 2 if self.method == "t-test" else 1

    def least_change(self, level: float) -> float:
        if self.min_change is not None:
            return self.min_change
        return _LEAST_CHANGE * (1 if self.is_share else abs(level) or 1)

    def step(self, baseline: Baseline, values: Floats) -> Shift:
        """Test one window's values against the baseline.

        The default is a one-sided pooled t-test. Unlike the z-score, it allows for the baseline's own uncertainty.
        """
        recent = Baseline.of(values)
        is_plain = self.method == "z-score"
        worse_by = self._worse_by(baseline.mean, recent.mean)
        freedom = baseline.n + recent.n - 2
        pooled = ((baseline.n - 1) * baseline.variance + (recent.n - 1) * recent.variance) / freedom
        error = (baseline.variance / recent.n if is_plain else pooled * (1 / baseline.n + 1 / recent.n)) ** 0.5
        # With no spread at all, any real change is certain.
        score = worse_by / max(error, _ROUNDING * (abs(baseline.mean) or 1))
        if is_plain:
            return Shift(worse_by, float(ndtr(-score)), score > _Z and worse_by >= (self.min_change or 0))
        p_value = float(stdtr(freedom, -score))
        return Shift(worse_by, p_value, p_value < _STEP_P and self._matters(worse_by, baseline.mean))

    def has_recovered(self, baseline: Baseline, values: Floats) -> bool:
        """Whether the values are back to within half of the least change from the baseline.

        A laxer test would let noise end an incident while the regression lasts.
        """
        shift = self.step(baseline, values)
        return not (shift.is_breach or self._matters(2 * shift.worse_by, baseline.mean))

    def trend(self, positions: Sequence[float], means: Sequence[float]) -> Shift | None:
        """Test the windows' means for a steady change for the worse.

        It uses Mann and Kendall's test, and Sen's slope for the size. One bad window moves neither.
        """
        if len(means) < LEAST_TREND_WINDOWS or self.method == "z-score":
            return None
        if np.ptp(means) <= _ROUNDING * np.abs(means).max():
            return Shift(0.0, 1.0, False)
        from scipy.stats import kendalltau, theilslopes

        p_value = float(kendalltau(positions, means, alternative="less" if self.better == "higher" else "greater")[1])
        worse_by = self._worse_by(0.0, float(theilslopes(means, positions)[0] * (positions[-1] - positions[0])))
        return Shift(worse_by, p_value, p_value < _TREND_P and self._matters(worse_by, float(np.mean(means[:3]))))

    def _worse_by(self, before: float, after: float) -> float:
        return before - after if self.better == "higher" else after - before

    def _matters(self, worse_by: float, level: float) -> bool:
        return worse_by > 0 and worse_by >= self.least_change(level) * (1 - _ROUNDING)
