"""What `forget` prints."""

from collections.abc import Mapping

from rich.console import Console

from kappaloop.display.terminal import print_facts, say
from kappaloop.workflows.forget.run import Forgotten, Plan, some_of


def print_plan(console: Console, plan: Plan) -> None:
    if not plan.is_empty:
        ids = plan.selected.ids
        say(console, f"Runs to forget: {len(ids):,} ({some_of(ids)})", style="bold")
        facts = _facts(plan.counts(plan.removal))
        if plan.removal.items:
            facts["Label Studio"] = f"any tasks of {plan.removal.items:,} drawn runs or pairs, with their annotations"
        print_facts(console, facts)
    for note in plan.notes:
        say(console, note)


def print_forgotten(console: Console, plan: Plan, result: Forgotten) -> None:
    tasks = result.removed["tasks"]
    of_studio = f" Tasks deleted from Label Studio: {tasks:,}." if tasks else ""
    say(console, f"Runs forgotten: {result.runs:,}.{of_studio}", style="bold")
    for note in result.notes[len(plan.notes) :]:
        say(console, note)
    for problem in result.unfinished:
        say(console, problem, style="yellow")


def _facts(counts: Mapping[str, int]) -> dict[str, str]:
    return {name.replace("_", " ").capitalize(): f"{count:,}" for name, count in counts.items() if count}
