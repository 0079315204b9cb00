"""What `compare` and `probe` found, for the terminal."""

from typing import TYPE_CHECKING

from rich.console import Console

from kappaloop.calibration.findings import first_slot
from kappaloop.display.terminal import print_facts, print_grid, say
from kappaloop.display.text import spending, stated
from kappaloop.workflows.calibrate.facts import (
    PAIRWISE_BIAS,
    SELF_PREFERENCE,
    p_value_of,
    pairwise_bias_of,
    self_preference_of,
)
from kappaloop.workflows.calibrate.grids import HOW_PAIRS_COUNT, probe_grid

if TYPE_CHECKING:
    from kappaloop.workflows.bias.compare import Compared
    from kappaloop.workflows.bias.probe import Probed

_ERRORS_SHOWN = 3


def print_compared(console: Console, compared: "Compared") -> None:
    for comparison in compared.comparisons:
        result = comparison.result
        say(console, f"{comparison.name} on {comparison.model}: {comparison.title}", style="bold")
        facts = {"Pairs": str(comparison.tally), "Win rate": stated(result.win_rate)}
        if comparison.tally.scored:
            facts["Win rate"] += (
                f"\n{result.wins} won, {result.ties} tied, {result.losses} lost; {p_value_of(result.p_value)}"
            )
            facts[PAIRWISE_BIAS] = pairwise_bias_of(comparison.bias)
        if success := comparison.successful_run:
            facts["Picks the successful run"] = (
                f"win rate {stated(success.win_rate)}, on {success.win_rate.n} pairs where only one run succeeded"
            )
        print_facts(console, facts)
        for finding in first_slot(comparison.bias):
            say(console, f"{finding.text} A judge with this bias is not trusted.", style="red")
        say(console)
    say(console, HOW_PAIRS_COUNT)
    _print_ending(console, compared)


def print_probed(console: Console, probed: "Probed") -> None:
    for assessment in probed.assessments:
        say(console, assessment.heading, style="bold")
        if assessment.evidence.probes:
            print_grid(console, probe_grid(assessment))
        else:
            say(console, "No trial is complete yet." if probed.stopped else "It applies to none of these traces.")
        if preference := assessment.evidence.self_preference:
            say(console, f"{SELF_PREFERENCE}: {self_preference_of(preference)}")
        for finding in assessment.decision.findings:
            say(console, finding.text, style="red")
        say(console)
    _print_ending(console, probed)


def _print_ending(console: Console, result: "Compared | Probed") -> None:
    say(console, "\n".join([*result.notes, f"Model calls: {result.usage.model_calls}, {spending(result.usage)}."]))
    for verdict in result.errors[:_ERRORS_SHOWN]:
        say(console, f"Error from {verdict.judge} on {verdict.trace_id}: {verdict.reason}.", style="red")
    if result.errors:
        say(console, f"Errors, which are left out: {len(result.errors)}. Run the same command again to retry them.")
    if result.stopped:
        say(console, f"Stopped: {result.stopped}.", style="yellow")
        say(console, "The figures cover only the first traces. Run again to go on; each run has its own cap.")
