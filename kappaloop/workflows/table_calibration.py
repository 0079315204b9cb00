"""Calibrating scores that any other tool made."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kappaloop.calibration.design import Design, Floats, group_keys
from kappaloop.calibration.evidence import Grades, Observations
from kappaloop.core.errors import InputError
from kappaloop.core.threshold_rule import ThresholdRule
from kappaloop.core.verdict import Tally
from kappaloop.files import cells
from kappaloop.files.table import Table, read_table, write_csv
from kappaloop.workflows.assessment import Assessment, CalibrationReport, Candidate, assess, check_bar, choose, counted
from kappaloop.workflows.trace_facts import NO_VALUE

_MOST_GRADES = 11


def calibrate_table(
    path: Path,
    *,
    human: Sequence[str],
    scores: Sequence[str],
    pass_at: float | None,
    group: str | None = None,
    kappa_bar: float,
    seed: int = 0,
    out: Path | None = None,
    rule: ThresholdRule | None = None,
    slices: Sequence[str] = (),
    agent_version: str | None = None,
) -> CalibrationReport:
    """Fit a threshold to each score column. Rows with no human value are the unlabelled population."""
    check_bar(kappa_bar)
    if not human or not scores or pass_at is None or not math.isfinite(pass_at):
        raise InputError("--table needs --human COLUMN, --score COLUMN and --pass-at NUMBER. Give all three.")
    facets = dict.fromkeys(filter(None, [group, agent_version, *slices]))
    table = read_table(path, [*human, *scores, *(column for column in facets if column not in {*human, *scores})])
    values_of = {column: _categories(table.texts(column)) for column in filter(None, [agent_version, *slices])}
    ratings = np.array([table.numbers(column, pass_at=pass_at) for column in human])
    level, upper = _middle_ratings(ratings)
    median, rated = (level + upper) / 2, ~np.isnan(level)
    is_graded = not any(cells.keyword(text) in cells.OUTCOMES for column in human for text in set(table.texts(column)))
    population = Design.of(len(rated), groups=group_keys(table.texts(group)) if group else None)

    candidates = []
    for column in scores:
        values = np.array(table.numbers(column))
        missing = np.isnan(values)
        counts = {"Labelled rows left out because they have no score": int((missing & rated).sum())}
        observations = Observations(
            scores=values,
            human=np.where(rated, median >= pass_at, np.nan),
            at_pass_level=values >= pass_at,
            pass_level=None,
            population=population,
            grades=_grades(level, values, ratings) if is_graded else None,
        )
        candidates.append(
            Candidate(
                name=column,
                observations=observations,
                tally=Tally(scored=int((~missing).sum()), errors=int(missing.sum())),
                notes=counted(counts),
                slices={column: values_of[column] for column in slices},
                versions=values_of[agent_version] if agent_version else (),
            )
        )
    assessments = assess(candidates, kappa_bar=kappa_bar, seed=seed, rule=rule)
    if out:
        _write_decisions(out, table, assessments)
    return CalibrationReport.of(assessments, [choose(", ".join(human), assessments)])


def _categories(texts: Sequence[str]) -> list[str]:
    """Each cell in the commonest spelling of its word, so that Billing and billing. are one slice."""
    usual: dict[str, str] = {"": NO_VALUE}
    spelled = {text: usual.setdefault(cells.keyword(text), text) for text, _ in Counter(texts).most_common()}
    return [spelled[text] for text in texts]


def _middle_ratings(ratings: Floats) -> tuple[Floats, Floats]:
    """Each row's lower and upper middle rating, which differ with an even number of raters."""
    ordered, count = np.sort(ratings, axis=0), (~np.isnan(ratings)).sum(axis=0)
    rows = np.arange(len(count))
    return ordered[(count - 1) // 2, rows], ordered[count // 2, rows]


def _grades(human: Floats, scores: Floats, ratings: Floats) -> Grades | None:
    """The two sides as grades, if the scores are whole numbers within the range that people used."""
    used, given = np.unique(ratings[~np.isnan(ratings)]), np.unique(scores[~np.isnan(scores)])
    if len(used) < 3 or used[-1] - used[0] >= _MOST_GRADES:
        return None
    scale = np.arange(round(used[0]), round(used[-1]) + 1)
    on_scale = np.isin(used, scale).all() and np.isin(given, scale).all()
    return Grades(human=human, judge=scores, scale=scale.tolist()) if on_scale else None


def _write_decisions(path: Path, table: Table, assessments: Sequence[Assessment]) -> None:
    columns = {}
    for each in assessments:
        threshold, scores = each.evidence.threshold, each.candidate.observations.scores
        columns[f"{each.candidate.name}_passed"] = [
            "" if threshold is None or np.isnan(score) else str(score >= threshold).lower() for score in scores
        ]
    # Decisions from an earlier run make way for the new ones.
    kept = [index for index, name in enumerate(table.header) if name not in columns]
    rows = zip([table.header, *table.rows], [list(columns), *zip(*columns.values(), strict=True)], strict=True)
    write_csv(path, ([*(row[index] for index in kept), *decisions] for row, decisions in rows))
