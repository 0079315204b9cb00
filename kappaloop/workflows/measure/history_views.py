"""Print the history of some metrics in the terminal."""

from rich.console import Console

from kappaloop.core.period import time_text
from kappaloop.display.terminal import print_grid, say
from kappaloop.display.text import Grid, amount, shown
from kappaloop.metrics.summary import Figure
from kappaloop.workflows.measure.history import HistoryReport

_MOST_WINDOWS = 31
_MOST_METRICS = 4


def print_history(console: Console, history: HistoryReport) -> None:
    names = list(history.summary)[:_MOST_METRICS]
    for grid in (_summary_grid(history), _windows_grid(history, names), _recent_grid(history, names)):
        if grid.rows:
            print_grid(console, grid)
            console.print()
    for note in history.notes:
        say(console, note, style="yellow")


def _summary_grid(history: HistoryReport) -> Grid:
    rows = [
        [name, shown(figure.estimate, figure.definition.unit), f"{figure.runs:,}", _missing(figure)]
        for name, figure in history.summary.items()
    ]
    return Grid("Summary", ["Metric", "Value [95%]", "Runs", "No value"], rows)


def _windows_grid(history: HistoryReport, names: list[str]) -> Grid:
    starts = sorted({start for figures in history.windows.values() for start in figures})
    rows = [
        [time_text(start), *(_brief(history.windows[name][start]) for name in names)]
        for start in starts[-_MOST_WINDOWS:]
    ]
    is_cut = len(starts) > _MOST_WINDOWS or len(names) < len(history.summary)
    note = "--out and --json have all the figures." if is_cut else ""
    return Grid("Value in each window (number of runs)", ["From, UTC", *map(_heading, names)], rows, note)


def _recent_grid(history: HistoryReport, names: list[str]) -> Grid:
    per_run = [name for name in names if not history.summary[name].definition.summary_only]
    rows = []
    for run in history.recent:
        values = ["none" if run[name] is None else f"{run[name]:.4g}" for name in per_run]
        rows.append([run["started_at"][:16], run["id"], *values])
    return Grid("The latest runs", ["Started, UTC", "Run", *map(_heading, per_run)], rows)


def _heading(metric: str) -> str:
    """Break a metric's name at its dots, so that a long one fits a narrow column."""
    return metric.replace(".", ".\n")


def _brief(figure: Figure) -> str:
    value = figure.estimate.value
    return "none" if value is None else f"{amount(value, figure.definition.unit)} ({figure.runs:,})"


def _missing(figure: Figure) -> str:
    return "\n".join(f"{count:,}: {reason}" for reason, count in figure.missing.items())
