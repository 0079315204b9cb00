"""A calibration report, for the terminal."""

from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from kappaloop.display.terminal import columns, print_facts, print_grid, say
from kappaloop.display.text import figure, interval, printable
from kappaloop.workflows.calibrate.assessment import Assessment, CalibrationReport
from kappaloop.workflows.calibrate.facts import KAPPA_SCALE, comparison_of, facts_about, heading_of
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
    _print_summary(console, report.assessments)
    say(console, f"{KAPPA_SCALE} Brackets hold 95% intervals.", style="dim")
    for choice in report.choices:
        if choice.rivals > 1:
            say(console, comparison_of(choice))
        if choice.file:
            say(console, f"Wrote {choice.file}")
    for note in report.notes:
        say(console, note)


def _print_summary(console: Console, assessments: Sequence[Assessment]) -> None:
    """Print a table of judges for each model, or if all are rivals for one question, a single table of them."""
    is_one_judge = len(assessments) > 1 and len({each.judged.name for each in assessments}) == 1
    tables = defaultdict(list)
    for assessment in assessments:
        subject = assessment.judged.name if is_one_judge else assessment.model
        row = assessment.title if is_one_judge else assessment.judged.name
        tables[subject].append((row, assessment.evidence, assessment.decision.trust))
    for subject, rows in tables.items():
        say(console, f"Summary for {subject}" if subject else "Summary", style="bold")
        table = columns("Model" if is_one_judge else "Judge", "Labels", "Kappa [95%]", "Threshold", "Trust")
        for row, evidence, trust in rows:
            figures = (str(evidence.n), interval(evidence.kappa), figure(evidence.threshold, ".10g"))
            table.add_row(printable(row), *figures, Text(trust, style=_COLOURS[trust]))
        console.print(table, "")
