"""A judge's proposed and swept versions, for the terminal."""

from rich.console import Console

from kappaloop.display.terminal import print_facts, print_grid, say
from kappaloop.display.text import Grid, figure, spending, stated
from kappaloop.workflows.improve.run import Improvement
from kappaloop.workflows.improve.versions import Versions

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def print_improvement(console: Console, found: Improvement) -> None:
    if best := max(found.proposals, key=lambda each: each.training_kappa or 0, default=None):
        _print_diff(console, found.diff(found.chosen or best))
        rows = [[each.kind, figure(each.training_kappa)] for each in found.proposals]
        title = f"On the {found.training_labels} training labels, less any examples"
        print_grid(console, Grid(title, ["Version", "Kappa"], [["as it is", figure(found.training_kappa)], *rows]))
    if found.chosen and (gain := found.gain):
        say(console, f"\nOn the {gain.difference.n} held-out labels")
        kappas = {"As it is": gain.before, f"With {found.chosen.kind}": gain.after, "Difference": gain.difference}
        print_facts(console, {name: stated(each) for name, each in kappas.items()})
    for note in found.notes:
        say(console, note, style="yellow")
    say(console, f"Model calls: {found.usage.model_calls:,}; {spending(found.usage)}.", style="dim")
    say(console, f"{'Adopted' if found.file else 'Not adopted'}. {found.reason}", style="bold")
    if found.file:
        say(console, f"Wrote {found.file}. Sweep your traces again, and then run `kappaloop calibrate`.")


def print_versions(console: Console, found: Versions) -> None:
    rows = [
        [
            judge.fingerprint[:8],
            judge.variant,
            "yes" * bool(judge.lessons),
            str(each.evidence.n),
            stated(each.evidence.kappa),
        ]
        for judge, each in found.versions
    ]
    title = f"Versions of {found.versions[0][0].name}, the latest last"
    print_grid(console, Grid(title, ["Version", "Model", "Lessons", "Labels", "Kappa [95%]"], rows))
    _print_diff(console, found.diff)
    change = found.change
    if found.pair and change.low is not None and change.high is not None:
        old, new = (judge.fingerprint[:8] for judge in found.pair)
        ruling = (
            "is better than"
            if change.low > 0
            else "is worse than"
            if change.high < 0
            else "is not shown to differ from"
        )
        say(console, f"{new} {ruling} {old}: kappa changes by {change} on the same {change.n} labels.", style="bold")
    else:
        say(console, f"There is no comparison: {change.undefined}.")


def _print_diff(console: Console, diff: str) -> None:
    for line in [*diff.splitlines(), ""]:
        say(console, line, style=_COLOURS.get(line[:1]))
