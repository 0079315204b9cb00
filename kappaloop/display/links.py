"""Links from a page's counts to the runs behind them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from markupsafe import Markup

from kappaloop.core.period import ALL_TIME, Period


@dataclass(frozen=True, kw_only=True)
class Runs:
    """The runs that meet all of these conditions.

    `judge_passed` and `people_passed` are about `judge` on `model`, and None takes either outcome. A `threshold` is the
    lowest score that the page counted as a pass. `longer_than` and `up_to` bound a run's characters.
    """

    id: str | None = None
    judge: str | None = None
    model: str | None = None
    judge_passed: bool | None = None
    people_passed: bool | None = None
    threshold: float | None = None
    longer_than: int | None = None
    up_to: int | None = None
    where: Mapping[str, str] = field(default_factory=dict)
    period: Period = ALL_TIME


# Gives the address that shows some runs, or None if there is none.
AddressOf = Callable[[Runs], str | None]


@dataclass(frozen=True)
class Linker:
    """Makes a page's links to runs. A page that stands alone has no `address_of`, and keeps the text."""

    address_of: AddressOf | None = None

    def address(self, runs: Runs | None) -> str | None:
        return self.address_of(runs) if self.address_of and runs else None

    def __call__(self, content: str, runs: Runs | None) -> str:
        address = self.address(runs)
        return Markup('<a href="{}">{}</a>').format(address, content) if address else content
