"""The monitor's rules and incidents, for the terminal."""

from collections.abc import Sequence
from typing import Any

from rich.console import Console

from kappaloop.core.period import time_text
from kappaloop.display.terminal import print_facts, print_grid, say
from kappaloop.display.text import Grid
from kappaloop.monitoring.alerts import message_of
from kappaloop.monitoring.incidents import Incident
from kappaloop.workflows.monitor.drift import Drift
from kappaloop.workflows.monitor.judge_check import JudgeCheck
from kappaloop.workflows.monitor.run import MonitorRun, standing

_MOST_WINDOWS = 31
_ANSWERS = {True: ("drifted", "bold red"), False: ("no drift", "bold green"), None: ("cannot tell", "bold yellow")}


def print_round(console: Console, found: MonitorRun) -> None:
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


def print_drift(console: Console, drift: Drift) -> None:
    found = drift.found
    answer, style = _ANSWERS[drift.found.drifted]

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
        say(console, f"{check.judge.name}'s {subject}: {answer}", style=style)
        say(console, f"  {outcome.text}")
