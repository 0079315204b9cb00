"""Consoles and number formats for the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from kappaloop.display.text import Grid, printable


def open_console(*, stderr: bool = False) -> Console:
    """A console that reads no markup, because names and reasons are users' text."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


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


def print_grid(console: Console, grid: Grid) -> None:
    table = columns(*map(printable, grid.headers))
    for row in grid.rows:
        table.add_row(*map(printable, row))
    console.print(printable(grid.title), table)
    if grid.note:
        say(console, grid.note, style="dim")
