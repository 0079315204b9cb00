"""Consoles and number formats for the terminal."""

import re
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

from kappaloop.core.estimate import Estimate
from kappaloop.core.verdict import Usage

if TYPE_CHECKING:
    from kappaloop.report.grids import Grid

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def open_console(*, stderr: bool = False) -> Console:
    """A console that reads no markup, because names and reasons are users' text."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """Text without the control characters that a terminal would act on."""
    return _CONTROL.sub("?", text)


def say(console: Console, text: str = "", *, style: str | None = None) -> None:
    """Print a paragraph. The terminal wraps it, so that paths and commands can be copied whole."""
    console.print(printable(text), style=style, soft_wrap=True)


def columns(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        table.add_column(header, overflow="fold")
    return table


def print_facts(console: Console, facts: dict[str, str]) -> None:
    """Print names with their values beside them."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in facts.items():
        grid.add_row(f"  {name}", printable(value))
    console.print(grid)


def print_grid(console: Console, grid: "Grid") -> None:
    table = columns(*map(printable, grid.headers))
    for row in grid.rows:
        table.add_row(*map(printable, row))
    console.print(printable(grid.title), table)
    if grid.note:
        say(console, grid.note, style="dim")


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
