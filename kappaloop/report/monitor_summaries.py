"""The monitor's rules and incidents, for the terminal."""

from collections.abc import Sequence
from typing import Any

from rich.console import Console

from kappaloop.core.period import time_text
from kappaloop.monitoring.alerts import message_of
from kappaloop.monitoring.incidents import Incident
from kappaloop.report.grids import Grid
from kappaloop.report.terminal import print_facts, print_grid, say
from kappaloop.workflows.monitor import Round, standing


def print_round(console: Console, found: Round) -> None:
    left = {
        b.objective.name: f" Error budget left: {b.remaining:.0%}." for b in found.budgets if b.remaining is not None
    }
    rows = [[c.state.key, standing(c), c.state.status + left.get(c.state.key, "")] for c in found.courses]
    print_grid(console, Grid("Rules and objectives", ["Name", "State", "Last reading"], rows))
    for event, incident in found.events:
        title, body = message_of(incident, event)
        say(console, f"\n{title}", style="bold red" if event == "fired" else "bold green")
        say(console, body)
    if found.dry_run:
        say(console, "\nThis was a dry run: nothing was sent, and no incident was opened or resolved.")
    elif found.delivered:
        say(console, f"\nAlerts delivered: {found.delivered}.")
    for note in found.notes:
        say(console, note, style="yellow")
    for problem in found.problems:
        say(console, problem, style="red")


def print_incidents(console: Console, incidents: Sequence[Incident]) -> None:
    if not incidents:
        say(console, "There is no such incident.")
    for each in incidents:
        state = "open" if each.is_open else "resolved"
        say(console, f"{each.number}. {each.rule}: {state}, {each.severity}, about the {each.kind}", style="bold")
        facts = {
            "Fired": f"{time_text(each.fired_at)} UTC",
            "Finding": each.finding,
            "Runs": ", ".join(each.examples),
            "Runbook": each.runbook,
            "Cause": each.cause,
            "Resolved": None if each.resolved_at is None else f"{time_text(each.resolved_at)} UTC. {each.resolution}",
            "Not yet sent to": ", ".join(dict.fromkeys(d.channel for d in each.deliveries if not d.delivered)),
        }
        print_facts(console, {name: text for name, text in facts.items() if text})


def print_habits(console: Console, rules: Sequence[dict[str, Any]]) -> None:
    names = ["rule", "windows", "breaches", "incidents", "habit"]
    rows = [[*(str(each[name]) for name in names), "\n".join(each["causes"])] for each in rules]
    note = "A rule that never or always fires tells nobody anything. Check its bounds."
    print_grid(console, Grid("Rules", [*map(str.capitalize, names), "Causes"], rows, note))
