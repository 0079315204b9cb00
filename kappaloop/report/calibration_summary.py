"""A calibration report, for the terminal."""

from rich.console import Console
from rich.text import Text

from kappaloop.report.facts import comparison_of, facts_about, heading_of
from kappaloop.report.grids import grids_of
from kappaloop.report.terminal import columns, figure, interval, print_facts, print_grid, printable, say
from kappaloop.workflows.assessment import CalibrationReport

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
    for model in dict.fromkeys(assessment.model for assessment in report.assessments):
        say(console, f"Summary for {model}" if model else "Summary", style="bold")
        table = columns("Judge", "Labels", "Kappa [95%]", "Threshold", "Trust")
        for each in report.assessments:
            if each.model == model:
                evidence, trust = each.evidence, each.decision.trust
                table.add_row(
                    printable(each.candidate.name),
                    str(evidence.n),
                    interval(evidence.kappa),
                    figure(evidence.threshold, ".10g"),
                    Text(trust, style=_COLOURS[trust]),
                )
        console.print(table, "")
    for choice in report.choices:
        if choice.rivals > 1:
            say(console, comparison_of(choice))
        if choice.file:
            say(console, f"Wrote {choice.file}")
    for note in report.notes:
        say(console, note)
