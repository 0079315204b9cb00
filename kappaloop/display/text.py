"""Numbers and tables as plain text, the same for the terminal, pages and Markdown."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kappaloop.core.estimate import Estimate
from kappaloop.core.measurement import Unit
from kappaloop.core.verdict import Usage

if TYPE_CHECKING:
    from kappaloop.display.links import Runs

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Grid:
    """A titled table of text, which the terminal, a page and Markdown can each draw.

    `runs` has the runs behind some of the cells, by row and column, for a page that can link to them.
    A page also puts `details` under their cells in small print, and colours cells by their `tones`.
    """

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    runs: "Mapping[tuple[int, int], Runs]" = field(default_factory=dict)
    details: Mapping[tuple[int, int], str] = field(default_factory=dict)
    tones: Mapping[tuple[int, int], str] = field(default_factory=dict)


def printable(text: str) -> str:
    """Replace each control character that a terminal would act on with a question mark."""
    return _CONTROL.sub("?", text)


def one_line(text: str, longest: int | None = None) -> str:
    """Join the lines of a text, and cut it to at most `longest` characters."""
    line = " ".join(text.split())
    return line if longest is None or len(line) <= longest else f"{line[: longest - 3]}..."


def in_words(items: Sequence[str]) -> str:
    """Join items as a sentence does: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def first_few(items: Sequence[str], most: int, *, others: str = "more") -> str:
    """As `in_words`, but past the first `most` they are counted, unless only one is left."""
    rest = len(items) - most
    return in_words(items if rest <= 1 else [*items[:most], f"{rest} {others}"])


def interval(estimate: Estimate) -> str:
    """Format an estimate as "value [low, high]". Its note is left out, so that it fits a narrow column."""
    return "undefined" if estimate.value is None else f"{estimate.value:.2f} [{estimate.low:.2f}, {estimate.high:.2f}]"


def figure(value: float | None, spec: str = ".2f") -> str:
    """Format a number that may be missing."""
    return "none" if value is None else format(value, spec)


def dollars(cost: float | None) -> str:
    """Format a cost to the cent, or to four places if it is under a dollar."""
    if cost is None:
        return "cost unknown"
    return f"${cost:,.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def price(cost: float | None) -> str:
    """Format a price that stands beside others, so always to the cent."""
    if cost is None:
        return "unknown"
    return "under $0.01" if 0 < cost < 0.005 else f"${cost:,.2f}"


def spending(usage: Usage) -> str:
    """Format the tokens that were used, and their cost."""
    tokens = "tokens unknown"
    if usage.input_tokens is not None and usage.output_tokens is not None:
        tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    return f"{tokens}, {dollars(usage.cost)}"


def stated(estimate: Estimate) -> str:
    """Format an estimate with its interval, or give the reason that it has no value."""
    return interval(estimate) if estimate.undefined is None else f"none: {estimate.undefined}"


def amount(value: float, unit: Unit = "number") -> str:
    """Format a share to three decimal places, and any other number to at least three significant figures."""
    if unit in ("flag", "share"):
        return f"{value:.3f}"
    places = min(8, max(0, 2 - math.floor(math.log10(abs(value))))) if value else 0
    number = f"{value:,.{places}f}"
    return f"${number}" if unit == "dollars" else number


def shown(estimate: Estimate, unit: Unit = "share") -> str:
    """Format an estimate in its unit, followed by its interval if it has one."""
    if estimate.value is None:
        return "none"
    value = amount(estimate.value, unit)
    if unit == "seconds":
        value += " s"
    if estimate.low is None or estimate.high is None:
        return value
    return f"{value} [{amount(estimate.low, unit)}, {amount(estimate.high, unit)}]"
