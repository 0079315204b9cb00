"""A judge's proposed and swept versions, for the terminal."""

from rich.console import Console

from kappaloop.core.judge import Judge
from kappaloop.display.terminal import print_facts, print_grid, say
from kappaloop.display.text import Grid, figure, spending, stated
from kappaloop.workflows.held_out import AFTER_A_REVEAL
from kappaloop.workflows.improve.run import Improvement
from kappaloop.workflows.improve.versions import Moves, Versions

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_MOST_RUNS_NAMED = 12
_ABOUT_THRESHOLDS = (
    "The change is at each version's fitted threshold. The table's kappas are lowered to allow for that fitting."
)
_ABOUT_THE_LABELS = {
    "certifying": "The runs that were fixed or broken are counted on the development half of the labels.",
    "development": (
        "These figures are on the development half of the labels. Sweep the version that you pick, and run "
        "`kappaloop calibrate` to test it on the other half. Each version tested there makes the next test stricter."
    ),
    "all": AFTER_A_REVEAL,
}


def print_improvement(console: Console, result: Improvement) -> None:
    if best := max(result.proposals, key=lambda each: each.training_kappa or 0, default=None):
        _print_diff(console, result.diff(result.chosen or best))
        rows = [[each.kind, figure(each.training_kappa)] for each in result.proposals]
        title = f"On the {result.training_labels} training labels, except any that a prompt shows as examples"
        print_grid(
            console,
            Grid(
                title, ["Prompt", "Agreement with people (kappa)"], [["current", figure(result.training_kappa)], *rows]
            ),
        )
    if result.chosen and (gain := result.gain):
        say(console, f"\nKappa on the {gain.difference.n} held-out labels, which were kept back for this test")
        kappas = {
            "Current prompt": gain.before,
            f"With {result.chosen.kind}": gain.after,
            "Difference": gain.difference,
        }
        print_facts(console, {name: stated(each) for name, each in kappas.items()})
    for note in result.notes:
        say(console, note, style="yellow")
    say(console, f"Model calls: {result.usage.model_calls:,}; {spending(result.usage)}.", style="dim")
    say(console, f"{'Adopted' if result.file else 'Not adopted'}. {result.reason}", style="bold")
    if result.file:
        say(console, f"Wrote {result.file}. Sweep your traces again, and then run `kappaloop calibrate`.")


def print_versions(console: Console, result: Versions) -> None:
    rows = [
        [
            judge.fingerprint[:8],
            judge.variant,
            "yes" if judge.lessons else "",
            str(assessment.evidence.n),
            stated(assessment.evidence.kappa),
            *([str(len(runs)) for runs in result.moves[judge]] if judge in result.moves else ["", ""]),
        ]
        for judge, assessment in result.versions
    ]
    title = f"Versions of {result.versions[0][0].name}, the latest last"
    print_grid(console, Grid(title, ["Version", "Model", "Lessons", "Labels", "Kappa [95%]", "Fixed", "Broke"], rows))
    _print_diff(console, result.diff)
    change = result.change
    if result.pair and change.low is not None and change.high is not None:
        old, new = (judge.fingerprint[:8] for judge in result.pair)
        if change.low > 0:
            ruling = "is better than"
        elif change.high < 0:
            ruling = "is worse than"
        else:
            ruling = "is not clearly different from"
        say(console, f"{new} {ruling} {old}: kappa changes by {change} on the same {change.n} labels.", style="bold")
    else:
        say(console, f"There is no comparison: {change.undefined}.")
    if result.pair:
        if len(result.pair[1].rubric.scale) > 2:
            say(console, _ABOUT_THRESHOLDS, style="dim")
        _print_moves(console, result.pair[0], result.moves[result.pair[1]])
        say(console, _ABOUT_THE_LABELS[result.part], style="yellow" if result.part == "all" else "dim")
    if result.part != "certifying" and any(judge.lessons for judge, _ in result.versions):
        say(console, "Lessons were made from these labels, so a version that has them leans high.", style="dim")


def _print_moves(console: Console, baseline: Judge, moves: Moves) -> None:
    for verb, runs in moves._asdict().items():
        if runs:
            more = f", and {len(runs) - _MOST_RUNS_NAMED} more in --json" if len(runs) > _MOST_RUNS_NAMED else ""
            say(console, f"Against {baseline.fingerprint[:8]}, it {verb}: {', '.join(runs[:_MOST_RUNS_NAMED])}{more}")


def _print_diff(console: Console, diff: str) -> None:
    for line in [*diff.splitlines(), ""]:
        say(console, line, style=_COLOURS.get(line[:1]))
