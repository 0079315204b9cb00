"""History and drift, for the terminal."""

from rich.console import Console

from kappaloop.core.period import time_text
from kappaloop.display.terminal import print_grid, say
from kappaloop.display.text import Grid, amount, shown
from kappaloop.metrics.summary import Figure
from kappaloop.workflows.measure.history import HistoryReport

_MOST_WINDOWS = 31
_MOST_METRICS = 4


def print_history(console: Console, found: HistoryReport) -> None:
    names = list(found.summary)[:_MOST_METRICS]
    starts = sorted({start for figures in found.windows.values() for start in figures})
    is_cut = len(starts) > _MOST_WINDOWS or len(names) < len(found.summary)
    windows = [[time_text(at), *(_brief(found.windows[name][at]) for name in names)] for at in starts[-_MOST_WINDOWS:]]
    own = [name for name in names if not found.summary[name].definition.summary_only]
    recent = [
        [row["started_at"][:16], row["id"], *("none" if row[name] is None else f"{row[name]:.4g}" for name in own)]
        for row in found.recent
    ]
    summary = [
        [name, shown(each.estimate, each.definition.unit), f"{each.runs:,}", _missing(each)]
        for name, each in found.summary.items()
    ]
    for grid in (
        Grid("Summary", ["Metric", "Value [95%]", "Runs", "No value"], summary),
        Grid(
            "Value (runs)",
            ["From, UTC", *map(_heading, names)],
            windows,
            "--out and --json have all the figures." * is_cut,
        ),
        Grid("The latest runs", ["Started, UTC", "Run", *map(_heading, own)], recent),
    ):
        if grid.rows:
            print_grid(console, grid)
            console.print()
    for note in found.notes:
        say(console, note, style="yellow")


def _heading(metric: str) -> str:
    """A long name can then wrap between its parts."""
    return metric.replace(".", ".\n")


def _brief(figure: Figure) -> str:
    value = figure.estimate.value
    return "none" if value is None else f"{amount(value, figure.definition.unit)} ({figure.runs:,})"


def _missing(figure: Figure) -> str:
    return "\n".join(f"{count:,}: {reason}" for reason, count in figure.missing.items())
