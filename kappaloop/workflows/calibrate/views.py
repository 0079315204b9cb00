"""A calibration report, for the terminal."""

from collections import defaultdict

from rich.console import Console
from rich.text import Text

from kappaloop.display.terminal import columns, print_facts, print_grid, say
from kappaloop.display.text import figure, interval, printable
from kappaloop.workflows.calibrate.assessment import CalibrationReport
from kappaloop.workflows.calibrate.facts import comparison_of, facts_about, heading_of
from kappaloop.workflows.calibrate.grids import grids_of

_COLOURS = {"trusted": "green", "not_trusted": "red", "needs_more_labels": "yellow"}


def print_calibration(console: Console, report: CalibrationReport) -> None:
    """Print each judge in full, then the summary, which stays on the screen."""
    for assessment in report.assessments:
        say(console, heading_of(assessment), style="bold")
        print_facts(console, facts_about(assessment))
        for grid in grids_of(assessment):
            say(console)
            print_grid(console, grid)
        say(console)
    # A table for each model; or if one judge has rivals, a single table of them.
    is_one_judge = len({each.judged.name for each in report.assessments}) == 1 < len(report.assessments)
    tables = defaultdict(list)
    for each in report.assessments:
        subject, row = (each.judged.name, each.title) if is_one_judge else (each.model, each.judged.name)
        tables[subject].append((row, each.evidence, each.decision.trust))
    for subject, rows in tables.items():
        say(console, f"Summary for {subject}" if subject else "Summary", style="bold")
        table = columns("Model" if is_one_judge else "Judge", "Labels", "Kappa [95%]", "Threshold", "Trust")
        for row, evidence, trust in rows:
            figures = (str(evidence.n), interval(evidence.kappa), figure(evidence.threshold, ".10g"))
            table.add_row(printable(row), *figures, Text(trust, style=_COLOURS[trust]))
        console.print(table, "")
    for choice in report.choices:
        if choice.rivals > 1:
            say(console, comparison_of(choice))
        if choice.file:
            say(console, f"Wrote {choice.file}")
    for note in report.notes:
        say(console, note)
