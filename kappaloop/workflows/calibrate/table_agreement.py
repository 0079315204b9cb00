"""Cohen's kappa between two columns of a table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kappaloop.calibration.agreement import Weights, cohen_kappa
from kappaloop.core.arrays import Floats
from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.estimate import Estimate
from kappaloop.files import cells
from kappaloop.files.table import Table, read_table

MOST_LEVELS = 101


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """How well two raters agree on the `n` rows where both gave a value.

    `observed` is the share of those rows on which their values are equal. `incomplete` counts the other rows.
    """

    n: int
    incomplete: int
    observed: float | None
    kappa: Estimate


def agreement_of_table(
    path: Path,
    raters: Sequence[str],
    *,
    scale: Sequence[str] = (),
    weights: Weights | None = None,
    pass_at: float | None = None,
    seed: int = 0,
) -> Agreement:
    """Compare two columns of numbers or words. With `pass_at`, compare whether each value reaches it.

    `scale` lists the levels from worst to best, evenly spaced. Without it, numbers are as far apart as
    their values.
    """
    if len(raters) != 2:
        raise InputError(f"Cohen's kappa compares two raters, not {len(raters)}. Give --rater twice.")
    table = read_table(path, raters)
    words = sorted(
        {cells.keyword(text) for rater in raters for text in table.texts(rater) if not cells.is_missing(text)}
    )
    is_numeric = any(cells.number(word) is not None for word in scale or words)
    if is_numeric or (not scale and cells.OUTCOMES.keys() >= set(words)):
        values = np.array([table.numbers(rater, pass_at=pass_at) for rater in raters])
        positions = _positions_on_scale(table, raters, values.tolist(), _numeric_scale(scale)) if scale else values
    else:
        if pass_at is not None:
            raise InputError(f"{path}: --pass-at needs numbers, and these columns hold words. Leave it out.")
        if weights and not scale:
            raise InputError(f"{path}: words have no order to weight by. List them, worst first, with --scale.")
        given = [_words_in(table, rater) for rater in raters]
        positions = _positions_on_scale(table, raters, given, [cells.keyword(level) for level in scale] or words)
        values = positions

    complete = ~np.isnan(values).any(axis=0)
    if pass_at is None:
        first, second = positions[:, complete]
        levels = list(range(len(scale))) or np.unique([first, second]).tolist()
    else:
        first, second = values[:, complete] >= pass_at
        levels = [0, 1]
    if len(levels) > MOST_LEVELS:
        raise InputError(f"{path}: {len(levels)} different values, and the limit is {MOST_LEVELS}. Use --pass-at.")
    return Agreement(
        n=len(first),
        incomplete=len(complete) - len(first),
        observed=float((first == second).mean()) if len(first) else None,
        kappa=cohen_kappa(first, second, scale=levels, weights=weights, rng=np.random.default_rng(seed)),
    )


def _words_in(table: Table, column: str) -> list[str | float]:
    return [math.nan if cells.is_missing(text) else cells.keyword(text) for text in table.texts(column)]


def _numeric_scale(scale: Sequence[str]) -> list[float]:
    levels = [number for level in scale if (number := cells.number(level)) is not None]
    if len(levels) < len(scale):
        raise InputError("--scale mixes numbers and words. List one kind, as in 1,2,3,4,5.")
    return levels


def _positions_on_scale(
    table: Table, raters: Sequence[str], given: Sequence[Sequence[object]], scale: Sequence[object]
) -> Floats:
    """Replace each value with its position on the scale, or with NaN if it is missing."""
    position: Mapping[object, int] = {level: index for index, level in enumerate(scale)}
    if len(position) < len(scale):
        raise InputError("--scale lists a level twice. List each once, as in 1,2,3,4,5.")
    for rater, column in zip(raters, given, strict=True):
        for row, value in enumerate(column):
            if value not in position and not (isinstance(value, float) and math.isnan(value)):
                raise table.error(row, rater, f"{excerpt(table.texts(rater)[row])} is not on --scale. Correct either.")
    return np.array([[position.get(value, math.nan) for value in column] for column in given], dtype=float)
