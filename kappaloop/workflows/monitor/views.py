"""Print the monitor's rules, its incidents and the checks for drift in the terminal."""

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


def print_round(console: Console, result: MonitorRun) -> None:
    budget_texts = {
        budget.objective.name: f" Error budget left: {budget.remaining:.0%}."
        for budget in result.budgets
        if budget.remaining is not None
    }
    rows = [
        [course.state.key, standing(course), course.state.status + budget_texts.get(course.state.key, "")]
        for course in result.courses
    ]
    print_grid(console, Grid("Rules and objectives", ["Name", "State", "Last reading"], rows))
    for event, incident in result.events:
        title, body = message_of(incident, event)
        say(console, f"\n{title}", style="bold red" if event == "fired" else "bold green")
        say(console, body)
    if result.dry_run:
        say(console, "\nThis was a dry run: nothing was sent, and no incident was opened or resolved.")
    elif result.delivered:
        say(console, f"\nAlerts delivered: {result.delivered}.")
    for note in result.notes:
        say(console, note, style="yellow")
    for problem in result.problems:
        say(console, problem, style="red")


def print_incidents(console: Console, incidents: Sequence[Incident]) -> None:
    if not incidents:
        say(console, "There is no such incident.")
    for incident in incidents:
        state = "open" if incident.is_open else "resolved"
        say(
            console,
            f"{incident.number}. {incident.rule}: {state}, {incident.severity}, about the {incident.kind}",
            style="bold",
        )
        resolved = (
            None if incident.resolved_at is None else f"{time_text(incident.resolved_at)} UTC. {incident.resolution}"
        )
        unsent = dict.fromkeys(delivery.channel for delivery in incident.deliveries if not delivery.delivered)
        facts = {
            "Fired": f"{time_text(incident.fired_at)} UTC",
            "Finding": incident.finding,
            "Runs": ", ".join(incident.examples),
            "Runbook": incident.runbook,
            "Cause": incident.cause,
            "Resolved": resolved,
            "Not yet sent to": ", ".join(unsent),
        }
        print_facts(console, {name: text for name, text in facts.items() if text})


def print_habits(console: Console, rules: Sequence[dict[str, Any]]) -> None:
    names = ["rule", "windows", "breaches", "incidents", "habit"]
    rows = [[*(str(rule[name]) for name in names), "\n".join(rule["causes"])] for rule in rules]
    headers = ["Rule", "Windows checked", "Breached", "Incidents", "How often", "Causes"]
    note = "A rule that never or always fires tells nobody anything. Check its bounds."
    print_grid(console, Grid("Rules", headers, rows, note))


def print_drift(console: Console, drift: Drift) -> None:
    scan = drift.found
    answer, style = _ANSWERS[scan.drifted]

    def when(time: float) -> str:
        return time_text(int(time)) if drift.is_timed else f"{time:.15g}"

    if scan.baseline and scan.windows:
        rows = []
        for window in scan.windows[-_MOST_WINDOWS:]:
            mark = "worse" if window.shift.is_breach else ""
            rows.append(
                [when(window.start), f"{window.n:,}", f"{window.mean:.4g}", f"{window.shift.p_value:.2g}", mark]
            )
        title = f"Windows against a baseline of {scan.baseline.n:,} points with a mean of {scan.baseline.mean:.4g}"
        legend = "p is how often chance alone would make a window look at least this much worse than the baseline."
        print_grid(console, Grid(title, ["From", "Points", "Mean", "p", ""], rows, legend))
    since = "" if scan.since is None else f" since {when(scan.since)}"
    say(console, f"{drift.name}: {answer}{since}. {scan.reason}", style=style)
    for note in drift.notes:
        say(console, note, style="yellow")


def print_judge_check(console: Console, check: JudgeCheck) -> None:
    for subject, outcome in (("model", check.model), ("traffic", check.traffic)):
        answer, style = _ANSWERS[outcome.changed]
        say(console, f"{check.judge.name}'s {subject}: {answer}", style=style)
        say(console, f"  {outcome.text}")
