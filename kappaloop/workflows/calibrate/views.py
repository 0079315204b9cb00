"""A calibration report, for the terminal."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rich.console import Console
from rich.text import Text

from kappaloop.core.standing import Standing
from kappaloop.display.terminal import columns, print_facts, print_grid, say
from kappaloop.display.text import figure, interval, printable
from kappaloop.workflows.calibrate.assessment import Assessment, CalibrationReport, Choice
from kappaloop.workflows.calibrate.facts import (
    KAPPA_SCALE,
    NO_USE,
    comparison_of,
    essential_notes,
    facts_about,
    promises_of,
)
from kappaloop.workflows.calibrate.grids import grids_of, step_grid, version_grid

_COLOURS = {"trusted": "green", "usable": "green", "needs_more_labels": "yellow"}


def print_calibration(console: Console, report: CalibrationReport, *, verbose: bool = False) -> None:
    """Print what each judge is good for and its next step, then the main figures. `verbose` adds all the others."""
    for name, standing in report.standings.items():
        print_standing(console, name, standing)
    for warning in report.warnings:
        say(console, warning, style="yellow")
    print_promises(console, report.standings.values())
    # Where the file holds more than was measured, the measurements would only mislead.
    shown = [choice for choice in report.choices if verbose or not choice.in_file]
    if shown:
        _print_measurements(console, replace(report, choices=shown), verbose=verbose)
    for choice in report.choices:
        if choice.file:
            confirms = f", which confirms {', '.join(choice.confirmed)}" if choice.confirmed else ""
            say(console, f"{'Added the fresh labels to' if choice.in_file else 'Wrote'} {choice.file}{confirms}")


def _print_measurements(console: Console, report: CalibrationReport, *, verbose: bool) -> None:
    assessments = [rival for choice in report.choices for rival in choice.rivals]
    _print_summary(console, assessments)
    if verbose:
        _print_details(console, report.choices)
    else:
        _print_essentials(console, [choice.lead for choice in report.choices])
    for choice in report.choices:
        if len(choice.rivals) > 1:
            say(console, comparison_of(choice))
    for note in report.notes:
        say(console, note)
    more = "" if verbose else " The report has every figure, and so has calibrate --verbose."
    say(console, f"{KAPPA_SCALE} Brackets hold 95% intervals.{more}", style="dim")


def print_standing(console: Console, name: str, standing: Standing) -> None:
    """Print what a judge can be used for now, and the one next step."""
    say(console, f"{name} is good for: {', '.join(standing.uses) or NO_USE}", style=f"bold {_colour(standing)}")
    if not standing.uses:
        say(console, f"  {standing.reason}")
    say(console, f"  Next: {standing.next_step}")


def print_promises(console: Console, standings: Iterable[Standing]) -> None:
    say(console)
    if promises := promises_of(standings):
        say(console, "\n".join(promises), style="dim")
        say(console)


def _colour(standing: Standing) -> str:
    return _COLOURS.get(standing.tone, "red")


def _print_details(console: Console, choices: Sequence[Choice]) -> None:
    for choice, assessment in ((each, rival) for each in choices for rival in each.rivals):
        say(console, assessment.heading, style="bold")
        print_facts(console, facts_about(assessment, choice))
        for grid in grids_of(assessment):
            say(console)
            print_grid(console, grid)
        say(console)


def _print_essentials(console: Console, leads: Sequence[Assessment]) -> None:
    """Print the figures on steps, the rates by agent version, and what a reader must know before using the figures."""
    names_by_note = defaultdict(list)
    for lead in leads:
        if (grid := step_grid(lead)).rows:
            print_grid(console, replace(grid, title=f"{grid.title}, from {lead.heading}"))
            say(console)
        grid = version_grid(lead)
        if len(grid.rows) > 1 and lead.evidence.n:
            print_grid(console, replace(grid, title=f"{grid.title}, from {lead.judged.name}"))
            say(console)
        for note in essential_notes(lead):
            if note not in lead.standing.next_step:
                names_by_note[note].append(lead.judged.name)
    for note, names in names_by_note.items():
        say(console, f"For {', '.join(names)}: {note}")


def _print_summary(console: Console, assessments: Sequence[Assessment]) -> None:
    """Print a table of judges for each model, or if all are rivals for one question, a single table of them."""
    is_one_judge = len(assessments) > 1 and len({each.judged.name for each in assessments}) == 1
    tables = defaultdict(list)
    for assessment in assessments:
        subject = assessment.judged.name if is_one_judge else assessment.model
        row = assessment.title if is_one_judge else assessment.judged.name
        tables[subject].append((row, assessment))
    for subject, rows in tables.items():
        say(console, f"Summary for {subject}" if subject else "Summary", style="bold")
        table = columns("Model" if is_one_judge else "Judge", "Labels", "Kappa [95%]", "Threshold", "Standing")
        for row, assessment in rows:
            evidence, standing = assessment.evidence, assessment.standing
            threshold = "" if assessment.is_pass_or_fail else figure(evidence.threshold, ".10g")
            figures = (str(evidence.n), interval(evidence.kappa), threshold)
            table.add_row(printable(row), *figures, Text(standing.word, style=_colour(standing)))
        console.print(table, "")
