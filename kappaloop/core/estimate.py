"""A number with its uncertainty."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A value with its 95% interval, or the reason that there is none."""

    value: float | None = None
    """The best guess. It is None exactly when `undefined` gives a reason."""
    low: float | None = None
    """The interval's lower end. A process metric of very few runs can have a value and no interval."""
    high: float | None = None
    """The interval's upper end."""
    n: int = 0
    """How many observations it rests on."""
    method: str | None = None
    """The name of the method behind the interval."""
    note: str | None = None
    """What a reader must know to use the number, such as an assumption."""
    undefined: str | None = None
    """Why there is no value."""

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
