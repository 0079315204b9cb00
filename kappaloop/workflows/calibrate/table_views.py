"""The results of `kappaloop agreement` and `swap`, for the terminal."""

from typing import TYPE_CHECKING

from rich.console import Console

from kappaloop.display.terminal import print_facts
from kappaloop.display.text import figure

if TYPE_CHECKING:
    from kappaloop.core.evidence import PairwiseBias
    from kappaloop.workflows.calibrate.table_agreement import Agreement


def print_agreement(console: Console, agreement: "Agreement") -> None:
    print_facts(
        console,
        {
            "Rows": f"{agreement.n} with both values, {agreement.incomplete} without",
            "Observed agreement": figure(agreement.observed, ".3f"),
            "Kappa": str(agreement.kappa),
        },
    )


def print_pairwise_bias(console: Console, bias: "PairwiseBias") -> None:
    facts = {
        "Pairs": f"{bias.n} with both verdicts, {bias.incomplete} without",
        "Consistency": f"{figure(bias.consistency, '.3f')}, with {bias.double_ties} tied in both orders",
        "Same slot twice": f"first {bias.first_both}, second {bias.second_both}",
        "First-slot preference": str(bias.first_slot_preference),
        "Sign test p": figure(bias.p_value, ".2g"),
    }
    if bias.gold_pairs:
        facts["Accuracy"] = f"{figure(bias.accuracy, '.3f')} on {bias.gold_pairs} pairs, over both orders"
    print_facts(console, facts)
