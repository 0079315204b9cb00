"""What `compare` and `probe` found, for the terminal."""

from typing import TYPE_CHECKING

from rich.console import Console

from kappaloop.calibration.findings import first_slot
from kappaloop.display.terminal import print_facts, print_grid, say
from kappaloop.display.text import figure, spending, stated
from kappaloop.workflows.calibrate.facts import heading_of, pairwise_bias_of, self_preference_of
from kappaloop.workflows.calibrate.grids import probe_grid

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
                f"\n{result.wins} won, {result.ties} tied, {result.losses} lost; "
                f"sign test p = {figure(result.p_value, '.2g')}"
            )
            facts["Pairwise bias"] = pairwise_bias_of(comparison.bias)
        if success := comparison.successful_run:
            facts["Successful run"] = (
                f"wins {stated(success.win_rate)} of {success.win_rate.n} pairs that have just one"
            )
        print_facts(console, facts)
        for finding in first_slot(comparison.bias):
            say(console, f"{finding.text} That withholds trust.", style="red")
        say(console)
    say(console, "Orders that disagree are a tie, and a tie counts half.")
    _print_ending(console, compared)


def print_probed(console: Console, probed: "Probed") -> None:
    for assessment in probed.assessments:
        say(console, heading_of(assessment), style="bold")
        if assessment.evidence.probes:
            print_grid(console, probe_grid(assessment))
        else:
            say(console, "It applies to none of these traces.")
        if preference := assessment.evidence.self_preference:
            say(console, f"Self-preference: {self_preference_of(preference)}")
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
