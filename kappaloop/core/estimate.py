"""A number with its uncertainty."""

from dataclasses import dataclass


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
