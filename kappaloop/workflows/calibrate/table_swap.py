"""Position bias of a pairwise judge, from a table of its verdicts in both orders."""

import math
from pathlib import Path

import numpy as np

from kappaloop.calibration.bias import pairwise_bias
from kappaloop.core.arrays import Floats
from kappaloop.core.errors import excerpt
from kappaloop.core.evidence import PairwiseBias
from kappaloop.files import cells
from kappaloop.files.table import Table, read_table

_WINNERS = {
    **dict.fromkeys(["1", "1.0", "a", "a>b", "a>>b", "b<a"], 1.0),
    **dict.fromkeys(["2", "2.0", "b", "b>a", "b>>a", "a<b"], -1.0),
    **dict.fromkeys(["tie", "a=b", "b=a"], 0.0),
    "none": math.nan,
}


def swap_of_table(
    path: Path, *, original: str, swapped: str, gold: str | None = None, as_shown: bool = False, seed: int = 0
) -> PairwiseBias:
    """Measure how much a pairwise judge favours the answer that it is shown first.

    The swapped column names the winner as the original column would. With `as_shown`, it names the winning slot in the
    swapped order instead.
    """
    table = read_table(path, [original, swapped, *([gold] if gold else [])])
    return pairwise_bias(
        _winners(table, original),
        _winners(table, swapped) * (-1 if as_shown else 1),
        gold=_winners(table, gold) if gold else None,
        rng=np.random.default_rng(seed),
    )


def _winners(table: Table, column: str) -> Floats:
    winners = []
    for row, text in enumerate(table.texts(column)):
        word = cells.keyword(text).replace(" ", "")
        if word not in _WINNERS and not cells.is_missing(text):
            problem = f"{excerpt(text)} names no winner. Use 1 or 2, A or B, A>B or B>A, tie or A=B, or leave it empty."
            raise table.error(row, column, problem)
        winners.append(_WINNERS.get(word, math.nan))
    return np.array(winners)
