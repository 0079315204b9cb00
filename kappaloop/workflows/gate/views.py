"""Show a gate's result in the terminal, a pull request or a test report. Of a trace, only its id and reasons appear."""

import re
from xml.etree import ElementTree

from rich.console import Console

from kappaloop.display.markdown import escaped, table_of
from kappaloop.display.terminal import print_facts, say
from kappaloop.display.text import one_line, shown
from kappaloop.workflows.gate.conditions import Condition
from kappaloop.workflows.gate.result import GateResult
from kappaloop.workflows.sweep.costs import DryRun
from kappaloop.workflows.sweep.views import print_dry_run

_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}
_JUNIT_TAGS = {"fail": "failure", "inconclusive": "error"}
_LONGEST_ID = 80
_LONGEST_REASON = 600
# GitHub Actions and Azure Pipelines act on these even in the middle of a line.
_LOG_COMMAND = re.compile(r"##(?=(?:vso)?\[)")
_HOW_TO_SETTLE = (
    "To settle it with labels, run these. People label between the push and the pull, or without Label Studio "
    "between `labels export FILE` and `labels import FILE`. Commit calibration/."
)


def print_check(console: Console, checked: GateResult) -> None:
    for condition in checked.conditions:
        say(console, f"{condition.result}: {condition.label}", style=_STYLES[condition.result])
        print_facts(console, _facts(condition))
        for line in _reasons(condition):
            say(console, f"  - {line}")  # Unwrapped, so that no word of a reason starts a line.
    for note in checked.notes:
        say(console, _printable(note))
    if checked.commands:
        say(console, "\n".join([_HOW_TO_SETTLE, *(f"  {_printable(command)}" for command in checked.commands)]))
    say(console, _headline(checked), style=_STYLES[checked.result])


def print_estimate(console: Console, run: DryRun) -> None:
    print_dry_run(console, run)
    if None in run.estimate.prices.values():
        say(console, "In a check, give the judge's price with --judge-price, since --price is the agent's.")


def markdown_of_check(checked: GateResult) -> str:
    names = ["Measured", "Required", "Runs", "Why"]
    rows = []
    for condition in checked.conditions:
        facts = _facts(condition)
        rows.append([condition.label, condition.result, *(facts[name] for name in names)])
    table = table_of(["Check", "Result", *names], [map(escaped, row) for row in rows])
    blocks = [f"## {escaped(_headline(checked))}", table]
    for condition in checked.conditions:
        if lines := _reasons(condition):
            blocks += [f"### {escaped(condition.label)}", "\n".join(f"- {escaped(line)}" for line in lines)]
    blocks += map(escaped, checked.notes)
    if checked.commands:
        # An indented block has no fence that a version's name could close.
        blocks += [escaped(_HOW_TO_SETTLE), "\n".join(f"    {_printable(command)}" for command in checked.commands)]
    return "\n\n".join(blocks) + "\n"


def junit_of(checked: GateResult) -> str:
    """Return the result as JUnit XML. An inconclusive condition is an error, as many tools show a skip as green."""
    outcomes = list(map(checked.outcome_of, checked.conditions))
    counts = {"tests": len(outcomes), "failures": outcomes.count("fail"), "errors": outcomes.count("inconclusive")}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {name: str(n) for name, n in counts.items()}, name="kappaloop")
    for condition, outcome in zip(checked.conditions, outcomes, strict=True):
        name = _printable(f"{condition.label}: {condition.requirement}")
        case = ElementTree.SubElement(suite, "testcase", classname="kappaloop.check", name=name)
        facts = {"Result": condition.result, **_facts(condition)}
        lines = [_printable(f"{key}: {value}") for key, value in facts.items()]
        text = "\n".join([*lines, *(f"- {line}" for line in _reasons(condition))])
        if tag := _JUNIT_TAGS.get(outcome):
            ElementTree.SubElement(case, tag, type=condition.result, message=_printable(condition.reason)).text = text
        else:
            ElementTree.SubElement(case, "system-out").text = text
    if lines := [*checked.notes, *checked.commands]:
        ElementTree.SubElement(suite, "system-out").text = "\n".join(map(_printable, lines))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _headline(checked: GateResult) -> str:
    headline = f"Release gate: {checked.result}"
    taken_as = {0: "pass", 1: "fail", 3: "inconclusive"}[checked.exit_code]
    if taken_as != checked.result:
        headline += f", taken as a {taken_as} by --on-inconclusive"
    if any(condition.is_pass_rate for condition in checked.conditions):
        headline += " (people labelled this version)" if checked.confirmed else " (not confirmed by people)"
    return headline


def _facts(condition: Condition) -> dict[str, str]:
    runs, scored, errors, *_ = condition.coverage
    measured = shown(condition.estimate, condition.unit)
    if condition.confirmation and condition.estimate.note:
        measured += f" ({condition.estimate.note})"
    if condition.estimate != condition.level:
        level = "corrected rate" if condition.confirmation else "value"
        measured = f"change: {measured}; {level} in these runs: {shown(condition.level, condition.unit)}"
    counts = f"{scored:,} with a value, {runs - scored - errors:,} not applicable, {errors:,} errors"
    why = condition.reason
    if examples := ", ".join(_printable(run_id[:_LONGEST_ID]) for run_id in condition.examples):
        why += f" Look at: {examples}"
    return {"Measured": measured, "Required": condition.requirement, "Runs": counts + condition.scope, "Why": why}


def _reasons(condition: Condition) -> list[str]:
    lines = (
        f"{each.judge} on {each.id[:_LONGEST_ID]}: {one_line(each.reason, _LONGEST_REASON) or '(no reason given)'}"
        for each in condition.reasons
    )
    return [_LOG_COMMAND.sub("## ", _printable(line)) for line in lines]


def _printable(text: str) -> str:
    """Replace each unprintable character, line breaks included, with a question mark.

    XML cannot hold control characters, even escaped, and in a CI log a new line can start a command.
    """
    return "".join(char if char.isprintable() else "?" for char in text)
