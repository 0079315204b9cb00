"""kappaloop agreement and kappaloop swap"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from kappaloop.cli import options, output


def agreement(
    file: Annotated[Path, typer.Argument(help="A CSV or xlsx table.")],
    rater: Annotated[list[str], typer.Option(help="A rater's column. Give two.")],
    scale: Annotated[str, typer.Option(help="The levels from worst to best, as in 1,2,3,4,5.")] = "",
    weights: Annotated[
        Literal["linear", "quadratic"] | None, typer.Option(help="Give partial credit for near misses.")
    ] = None,
    pass_at: Annotated[
        float | None,
        typer.Option(callback=options.finite, help="Compare pass or fail only: a value passes at this or above."),
    ] = None,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
) -> None:
    """Measure how well two columns of a table agree (Cohen's kappa).

    \f
    The levels of --scale count as evenly spaced. There may be up to 101, and a value off the scale is an error.

    --json has `n`, the count of `incomplete` rows, the `observed` agreement and `kappa`.
    """
    from kappaloop.workflows.calibrate.table_agreement import agreement_of_table
    from kappaloop.workflows.calibrate.table_views import print_agreement

    levels = [level.strip() for level in scale.split(",") if level.strip()]
    result = agreement_of_table(file, rater, scale=levels, weights=weights, pass_at=pass_at, seed=seed)
    print_agreement(output.console_for(as_json), result)
    output.finish(result, as_json)


def swap(
    table: Annotated[Path, typer.Option(help="A CSV or xlsx table with a row per pair.")],
    original: Annotated[str, typer.Option(help="The column of winners in the original order.")],
    swapped: Annotated[str, typer.Option(help="The column of winners with the sides exchanged.")],
    gold: Annotated[str | None, typer.Option(help="The column of right answers.")] = None,
    as_shown: Annotated[
        bool,
        typer.Option(
            "--as-shown", help="The swapped column names the winning position as shown, not the original candidate."
        ),
    ] = False,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
) -> None:
    """Measure a pairwise judge's position bias, from a table.

    \f
    A winner is `1` or `2`, `A` or `B`, `A>B` or `B>A`, `tie` or `A=B`, or blank.

    | In --json | Holds |
    |---|---|
    | `n`, `incomplete` | The pairs with both verdicts, and the rest |
    | `consistency` | The share of `n` on which the orders agree |
    | `first_both`, `second_both`, `double_ties` | The pairs in which one slot won twice, or that tied twice |
    | `first_slot_preference` | The lean towards the first slot, from -1 to 1 |
    | `p_value`, `p_adjusted` | Its sign test, alone and corrected for other tests |
    | `accuracy`, `gold_pairs` | With --gold: the share of right verdicts over both orders, and on how many pairs |
    """
    from kappaloop.workflows.calibrate.table_swap import swap_of_table
    from kappaloop.workflows.calibrate.table_views import print_pairwise_bias

    result = swap_of_table(table, original=original, swapped=swapped, gold=gold, as_shown=as_shown, seed=seed)
    print_pairwise_bias(output.console_for(as_json), result)
    output.finish(result, as_json)
