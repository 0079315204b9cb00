"""Print the runs' metrics in the terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table

from kappaloop.display.terminal import columns, print_grid, say
from kappaloop.display.text import Grid, printable
from kappaloop.workflows.measure.conclusion import conclusion_of, how_compared
from kappaloop.workflows.measure.grids import absent_grid, headline_of, layer_grids, remarks_on
from kappaloop.workflows.measure.summary import MetricsReport

_COLUMNS_BEFORE_SPLITS = 3


def print_metrics(console: Console, report: MetricsReport) -> None:
    say(console, headline_of(report))
    if report.contrast:
        say(console, conclusion_of(report), style="bold")
    grids = layer_grids(report)
    if layers := [grid for grid in grids if grid.headers[0] == "Metric"]:
        table = _one_table(layers, stacked=False)
        fits = console.measure(table, options=console.options.update_width(10_000)).maximum <= console.width
        console.print("", table if fits else _one_table(layers, stacked=True))
    for note in filter(None, [*(grid.note for grid in layers), how_compared(report)]):
        say(console, note, style="dim")
    for grid in (*grids[len(layers) :], absent_grid(report)):
        if grid.rows:
            console.print()
            print_grid(console, grid)
    for remark in remarks_on(report):
        say(console, remark, style="yellow")


def _one_table(layers: Sequence[Grid], *, stacked: bool) -> Table:
    """Join the layers into one table. `stacked` puts each split under its metric, for a terminal that is too narrow."""
    headers = list(map(printable, layers[0].headers))
    column_count = _COLUMNS_BEFORE_SPLITS if stacked else len(headers)
    table = columns(*headers[:column_count])
    for grid in layers:
        table.add_row(grid.title, style="bold")
        for row in grid.rows:
            table.add_row(f"  {printable(row[0])}", *row[1:column_count])
            for split, cell in zip(headers[column_count:], row[column_count:], strict=True):
                table.add_row(f"    {split}", cell, style="dim")
    return table
