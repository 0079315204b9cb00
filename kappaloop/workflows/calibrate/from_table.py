"""Calibrating scores that any other tool made."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kappaloop.calibration.design import Design, group_keys
from kappaloop.calibration.evidence import Grades, Observations
from kappaloop.calibration.voting import apply_panel
from kappaloop.core.arrays import Floats
from kappaloop.core.errors import InputError, suggest
from kappaloop.core.notes import NO_VALUE, counted
from kappaloop.core.panel import ESCALATION, PANEL
from kappaloop.core.verdict import Tally
from kappaloop.files import cells
from kappaloop.files.frames import table_of_frame
from kappaloop.files.table import Table, read_table, write_csv
from kappaloop.workflows.calibrate.assessment import (
    Assessment,
    CalibrationReport,
    JudgeScores,
    assess,
    choose,
)
from kappaloop.workflows.calibrate.options import AuditOptions, PanelOptions

if TYPE_CHECKING:
    import pandas as pd

_MOST_GRADES = 11


def calibrate_table(
    source: "Path | pd.DataFrame",
    options: AuditOptions,
    *,
    human: Sequence[str],
    scores: Sequence[str],
    pass_at: float | None,
    group: str | None = None,
    agent_version: str | None = None,
    out: Path | None = None,
) -> CalibrationReport:
    """Fit a threshold to each score column. Rows with no human value are the unlabelled population."""
    panel = options.panel
    slices = options.slices
    if not human or not scores or pass_at is None or not math.isfinite(pass_at):
        raise InputError("--table needs --human COLUMN, --score COLUMN and --pass-at NUMBER. Give all three.")
    if panel:
        _check_panel(panel, scores)
    facets = dict.fromkeys(filter(None, [group, agent_version, *slices]))
    columns = [*human, *scores, *(column for column in facets if column not in {*human, *scores})]
    table = read_table(source, columns) if isinstance(source, Path) else table_of_frame(source, columns)
    values_of = {column: _categories(table.texts(column)) for column in filter(None, [agent_version, *slices])}
    ratings = np.array([table.numbers(column, pass_at=pass_at) for column in human])
    level, upper = _middle_ratings(ratings)
    median = (level + upper) / 2
    rated = ~np.isnan(level)
    is_graded = not any(cells.keyword(text) in cells.OUTCOMES for column in human for text in set(table.texts(column)))
    population = Design.of(len(rated), groups=group_keys(table.texts(group)) if group else None)

    all_judged = []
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
        all_judged.append(
            JudgeScores(
                name=column,
                observations=observations,
                tally=Tally(scored=int((~missing).sum()), errors=int(missing.sum())),
                notes=counted(counts),
                cost_per_1000=panel.prices.get(column) if panel else None,
                slices={column: values_of[column] for column in slices},
                versions=values_of[agent_version] if agent_version else (),
            )
        )
    assessments = assess(all_judged, kappa_bar=options.kappa_bar, seed=options.seed, rule=options.rule)
    choice = choose(", ".join(human), assessments)
    if panel:
        from kappaloop.workflows.calibrate.panels import PanelInputs, with_panel

        panel_inputs = PanelInputs(
            base=max((each.judged for each in assessments), key=lambda each: each.tally.scored),
            columns={each.name: each.observations.scores for each in all_judged},
            prices={each.name: each.cost_per_1000 for each in all_judged},
            singles={each.title: each for each in assessments},
        )
        assessments, choice = with_panel(choice.name, panel_inputs, panel, options)
    if out:
        _write_decisions(out, table, assessments)
    return CalibrationReport.of(assessments, [choice])


def _check_panel(panel: PanelOptions, scores: Sequence[str]) -> None:
    if taken := sorted({PANEL, ESCALATION}.intersection(scores)):
        raise InputError(f"The name {taken[0]!r} is the panel's own. Rename that column.")
    if unknown := [name for name in panel.prices if name not in scores]:
        raise InputError(f"--price names {unknown[0]!r}, which is no --score. {suggest(unknown[0], scores)}")


def _categories(texts: Sequence[str]) -> list[str]:
    """Each cell in the commonest spelling of its word, so that Billing and billing. are one slice."""
    usual: dict[str, str] = {"": NO_VALUE}
    spelled = {text: usual.setdefault(cells.keyword(text), text) for text, _ in Counter(texts).most_common()}
    return [spelled[text] for text in texts]


def _middle_ratings(ratings: Floats) -> tuple[Floats, Floats]:
    """Each row's lower and upper middle rating, which differ with an even number of raters."""
    ordered = np.sort(ratings, axis=0)
    count = (~np.isnan(ratings)).sum(axis=0)
    rows = np.arange(len(count))
    return ordered[(count - 1) // 2, rows], ordered[count // 2, rows]


def _grades(human: Floats, scores: Floats, ratings: Floats) -> Grades | None:
    """The two sides as grades, if the scores are whole numbers within the range that people used."""
    used = np.unique(ratings[~np.isnan(ratings)])
    given = np.unique(scores[~np.isnan(scores)])
    if len(used) < 3 or used[-1] - used[0] >= _MOST_GRADES:
        return None
    scale = np.arange(round(used[0]), round(used[-1]) + 1)
    on_scale = np.isin(used, scale).all() and np.isin(given, scale).all()
    return Grades(human=human, judge=scores, scale=scale.tolist()) if on_scale else None


def _write_decisions(path: Path, table: Table, assessments: Sequence[Assessment]) -> None:
    columns = {}
    for each in assessments:
        observations = each.judged.observations
        name = each.judged.name
        panel = each.judged.panel
        threshold = each.evidence.threshold
        scores = (observations.fitted or observations).scores
        is_sure = ~np.isnan(scores)
        if panel:
            is_sure &= apply_panel(panel.panel, {a.title: a.judged.observations.scores for a in assessments}).is_sure
        columns[f"{name}_passed"] = [
            str(score >= threshold).lower() if sure and threshold is not None else ""
            for score, sure in zip(scores, is_sure, strict=True)
        ]
        if panel:
            columns[f"{name}_probability"] = ["" if np.isnan(score) else f"{score:.10g}" for score in scores]
    # Decisions from an earlier run make way for the new ones.
    kept = [index for index, name in enumerate(table.header) if name not in columns]
    rows = zip([table.header, *table.rows], [list(columns), *zip(*columns.values(), strict=True)], strict=True)
    write_csv(path, ([*(row[index] for index in kept), *decisions] for row, decisions in rows))
