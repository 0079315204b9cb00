"""A number with its uncertainty."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A value with its 95% interval, or the reason that there is none.

    `value`, `low` and `high` are all None exactly when `undefined` gives a reason. A process metric of very few runs
    can have a value and no interval.
    `note` holds what a reader must know to use the number, such as an assumption.
    """

    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0
    method: str | None = None
    note: str | None = None
    undefined: str | None = None

    def __str__(self) -> str:
        if self.value is None:
            return f"undefined: {self.undefined}"
        interval = f"{self.value:.2f}" + ("" if self.low is None else f" [{self.low:.2f}, {self.high:.2f}]")
        return f"{interval} ({self.note})" if self.note else interval


def widened_for_errors(estimate: Estimate, error_share: float, *, least: float = 0) -> Estimate:
    """Widen an interval because this share of the results is unknown, and could lie anywhere from `least` to 1."""
    if not error_share or estimate.low is None or estimate.high is None:
        return estimate
    low = estimate.low + error_share * (least - estimate.low)
    high = estimate.high + error_share * (1 - estimate.high)
    return replace(estimate, low=low, high=high)
