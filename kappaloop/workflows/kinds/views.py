"""What `kinds` prints."""

import textwrap
from pathlib import Path

from rich.console import Console

from kappaloop.core.estimate import Estimate
from kappaloop.core.failure_kinds import OTHER
from kappaloop.core.verdict import Usage
from kappaloop.display.terminal import print_facts, print_grid, say
from kappaloop.display.text import Grid, spending
from kappaloop.workflows.kinds.proposing import Proposal
from kappaloop.workflows.kinds.sorting import Sorted

_EXAMPLES = 3
_LONGEST_EXAMPLE = 240
_AFTER_COMMENTS = (
    "The comments are from the development half of the labels. That is on record, so a later edit of their judge is "
    "certified on the other half."
)
_ABOUT_THE_CHANGE = (
    "Each interval is 95% by itself. It allows for chance, and for any run that is undecided or has no kind, but not "
    "for the judges' or the model's mistakes. The versions are not paired, so different tasks can cause a change."
)


def print_proposal(console: Console, proposal: Proposal) -> None:
    listed = proposal.listed
    source = f"failed runs: {proposal.runs:,}; people's comments: {proposal.comments:,}"
    say(console, f"{listed.model} proposes these kinds ({source}).", style="bold")
    print_facts(console, listed.kinds)
    if proposal.comments:
        say(console, _AFTER_COMMENTS, style="dim")
    _print_cost(console, proposal.usage)
    say(console, f"Wrote {proposal.file}. Edit it, and run `kappaloop kinds` again to give each failed run its kind.")


def print_sorted(console: Console, result: Sorted) -> None:
    survey = result.survey
    by_kind = result.by_kind()
    failed = len(survey.failed)
    say(console, f"{failed:,} of {len(survey.runs):,} judged runs failed, by {', '.join(survey.judges)}.", style="bold")
    for kind, runs in by_kind.items() if result.assigned else ():
        say(console, f"\n{kind}: {len(runs):,} of {failed:,}", style="bold")
        say(console, " ".join(result.listed.kinds.get(kind, "None of the kinds fits.").split()), style="dim")
        if runs:
            print_facts(console, {_brief(run): _brief(result.assigned[run].reason) for run in runs[:_EXAMPLES]})
    if survey.compared and result.assigned:
        say(console)
        rows = [
            [kind, _percent(change.baseline), _percent(change.candidate), _percent(change.difference, "+.1f", "")]
            for kind in by_kind
            for change in [result.changes[kind]]
        ]
        headers = ["Kind", *survey.compared, "Change, in points"]
        print_grid(console, Grid("Each kind's share of all judged runs", headers, rows, _ABOUT_THE_CHANGE))
    say(console)
    for gap in [*_gaps(result), *survey.notes]:
        say(console, gap, style="yellow")
    _print_cost(console, result.usage)
    if result.assigned:
        say(
            console,
            f"{result.listed.model} chose each kind from the judges' reasons, and its choice is not calibrated. "
            "`kappaloop show ID` prints a run, and `kappaloop kinds --to-judge KIND` makes a judge to calibrate.",
        )


def print_judge(console: Console, path: Path, model: str) -> None:
    name = path.stem
    say(console, f"Wrote {path}. It passes a run that is free of the fault. To calibrate it:")
    say(console, f"  kappaloop sweep FILE --judge {name} --model {model}")
    say(console, f"  kappaloop sample --judge {name}")


def _gaps(result: Sorted) -> list[str]:
    gaps = []
    if result.errors:
        run, reason = next(iter(result.errors.items()))
        gaps.append(f"Failed runs whose kind is in error: {len(result.errors):,}. Run this again. {run}: {reason}")
    if result.not_asked:
        why = f", since {result.stopped}" if result.stopped else ""
        gaps.append(f"Failed runs that are still to be sorted: {result.not_asked:,}{why}. Run this again to go on.")
    if result.no_reason:
        gaps.append(f"Failed runs that have no kind, since no judge gave a reason: {result.no_reason:,}.")
    if result.undecided:
        gaps.append(f"Undecided runs, on which a judge is in error, is unsure or was not swept: {result.undecided:,}.")
    if 2 * len(result.by_kind()[OTHER]) > len(result.assigned):
        gaps.append("Most failures fit no kind. Add some to the list, or delete it to have a new one proposed.")
    return gaps


def _print_cost(console: Console, usage: Usage) -> None:
    say(console, f"Model calls: {usage.model_calls:,}; {spending(usage)}.", style="dim")


def _brief(text: str) -> str:
    return textwrap.shorten(text, _LONGEST_EXAMPLE, placeholder=" ...")


def _percent(estimate: Estimate, spec: str = ".1f", unit: str = "%") -> str:
    value, low, high = (format(100 * (each or 0), spec) for each in (estimate.value, estimate.low, estimate.high))
    return f"{value}{unit} [{low}, {high}]"
