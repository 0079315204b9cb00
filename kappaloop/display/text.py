"""Numbers and tables as plain text, the same for the terminal, pages and Markdown."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from kappaloop.core.estimate import Estimate
from kappaloop.core.measurement import Unit
from kappaloop.core.verdict import Usage

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Grid:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


def printable(text: str) -> str:
    """Text without the control characters that a terminal would act on."""
    return _CONTROL.sub("?", text)


def interval(estimate: Estimate) -> str:
    """An estimate without its note, for a narrow column."""
    return "undefined" if estimate.value is None else f"{estimate.value:.2f} [{estimate.low:.2f}, {estimate.high:.2f}]"


def figure(value: float | None, spec: str = ".2f") -> str:
    return "none" if value is None else format(value, spec)


def dollars(cost: float | None) -> str:
    return "cost unknown" if cost is None else f"${cost:,.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def spending(usage: Usage) -> str:
    tokens = "tokens unknown"
    if usage.input_tokens is not None and usage.output_tokens is not None:
        tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    return f"{tokens}, {dollars(usage.cost)}"


def stated(estimate: Estimate) -> str:
    """The interval, or in its place the reason that there is none."""
    return interval(estimate) if estimate.undefined is None else f"none: {estimate.undefined}"


def amount(value: float, unit: Unit = "number") -> str:
    """Shares to three places, and all else to three figures."""
    if unit in ("flag", "share"):
        return f"{value:.3f}"
    places = min(8, max(0, 2 - math.floor(math.log10(abs(value))))) if value else 0
    return f"{'$' * (unit == 'dollars')}{value:,.{places}f}"


def shown(estimate: Estimate, unit: Unit = "share") -> str:
    if estimate.value is None:
        return "none"
    value = amount(estimate.value, unit) + " s" * (unit == "seconds")
    if estimate.low is None or estimate.high is None:
        return value
    return f"{value} [{amount(estimate.low, unit)}, {amount(estimate.high, unit)}]"
