"""The results of `kappaloop agreement` and `swap`, for the terminal."""

from typing import TYPE_CHECKING

from rich.console import Console

from kappaloop.display.terminal import print_facts
from kappaloop.display.text import figure
from kappaloop.workflows.calibrate.facts import p_value_of

if TYPE_CHECKING:
    from kappaloop.core.evidence import PairwiseBias
    from kappaloop.workflows.calibrate.table_agreement import Agreement


def print_agreement(console: Console, agreement: "Agreement") -> None:
    print_facts(
        console,
        {
            "Rows": f"{agreement.n} with both values, {agreement.incomplete} without",
            "Share that agree": figure(agreement.observed, ".3f"),
            "Agreement beyond chance (kappa)": str(agreement.kappa),
        },
    )


def print_pairwise_bias(console: Console, bias: "PairwiseBias") -> None:
    consistency = figure(bias.consistency, ".3f")
    preference = str(bias.first_slot_preference)
    if bias.n:
        preference += f", on a scale from -1 to 1\n{p_value_of(bias.p_value)}"
    facts = {
        "Pairs": f"{bias.n} with both verdicts, {bias.incomplete} without",
        "Same verdict in both orders": f"{consistency} of the pairs, with {bias.double_ties} tied in both",
        "Same position won both times": f"the first in {bias.first_both} pairs, the second in {bias.second_both}",
        "Preference for the first shown": preference,
    }
    if bias.gold_pairs:
        facts["Accuracy"] = f"{figure(bias.accuracy, '.3f')} on {bias.gold_pairs} pairs, over both orders"
    print_facts(console, facts)
