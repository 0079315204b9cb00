"""History and drift, for the terminal."""

from rich.console import Console

from kappaloop.core.period import time_text
from kappaloop.metrics.summary import Figure
from kappaloop.report.grids import Grid
from kappaloop.report.metric_grids import amount, shown
from kappaloop.report.terminal import print_grid, say
from kappaloop.workflows.drift import Drift
from kappaloop.workflows.history_report import HistoryReport
from kappaloop.workflows.judge_check import JudgeCheck

_MOST_WINDOWS, _MOST_METRICS = 31, 4
_ANSWERS = {True: ("drifted", "bold red"), False: ("no drift", "bold green"), None: ("cannot tell", "bold yellow")}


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


def print_drift(console: Console, drift: Drift) -> None:
    found, (answer, style) = drift.found, _ANSWERS[drift.found.drifted]

    def when(time: float) -> str:
        return time_text(int(time)) if drift.is_timed else f"{time:.15g}"

    if found.baseline and found.windows:
        rows = [
            [when(w.start), f"{w.n:,}", f"{w.mean:.4g}", f"{w.shift.p_value:.2g}", "worse" * w.shift.is_breach]
            for w in found.windows[-_MOST_WINDOWS:]
        ]
        title = f"Against a baseline of {found.baseline.mean:.4g} in {found.baseline.n:,} points"
        print_grid(console, Grid(title, ["From", "Points", "Mean", "p", ""], rows))
    since = "" if found.since is None else f" since {when(found.since)}"
    say(console, f"{drift.name}: {answer}{since}. {found.reason}", style=style)
    for note in drift.notes:
        say(console, note, style="yellow")


def print_judge_check(console: Console, check: JudgeCheck) -> None:
    for subject, outcome in (("model", check.model), ("traffic", check.traffic)):
        answer, style = _ANSWERS[outcome.changed]
        say(console, f"{check.judge.judge.name}'s {subject}: {answer}", style=style)
        say(console, f"  {outcome.text}")


def _heading(metric: str) -> str:
    """A long name can then wrap between its parts."""
    return metric.replace(".", ".\n")


def _brief(figure: Figure) -> str:
    value = figure.estimate.value
    return "none" if value is None else f"{amount(value, figure.definition.unit)} ({figure.runs:,})"


def _missing(figure: Figure) -> str:
    return "\n".join(f"{count:,}: {reason}" for reason, count in figure.missing.items())
