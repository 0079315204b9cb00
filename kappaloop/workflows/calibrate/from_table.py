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
from kappaloop.core.panel import ESCALATION, PANEL, VOTE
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
    """Fit a threshold to each score column, and measure it against the human columns.

    Rows with no human value are the unlabelled population. With `out`, the table is written there with each judge's
    decisions added.
    """
    panel = options.panel
    slices = options.slices
    if not human or not scores or pass_at is None or not math.isfinite(pass_at):
        raise InputError("--table needs --human COLUMN, --score COLUMN and --pass-at NUMBER. Give all three.")
    if panel:
        _check_panel(panel, scores)
    grouping_columns = dict.fromkeys(filter(None, [group, agent_version, *slices]))
    columns = [*human, *scores, *(column for column in grouping_columns if column not in {*human, *scores})]
    table = read_table(source, columns) if isinstance(source, Path) else table_of_frame(source, columns)
    values_of = {column: _categories(table.texts(column)) for column in filter(None, [agent_version, *slices])}
    ratings = np.array([table.numbers(column, pass_at=pass_at) for column in human])
    lower_middle, upper_middle = _middle_ratings(ratings)
    median = (lower_middle + upper_middle) / 2
    rated = ~np.isnan(lower_middle)
    # A column of words such as "pass" and "fail" holds outcomes, which are no grades on a scale.
    is_graded = not any(cells.keyword(text) in cells.OUTCOMES for column in human for text in set(table.texts(column)))
    population = Design.of(len(rated), groups=group_keys(table.texts(group)) if group else None)

    all_judged = []
    for column in scores:
        values = np.array(table.numbers(column))
        missing = np.isnan(values)
        notes = counted({"Labelled rows left out because they have no score": int((missing & rated).sum())})
        observations = Observations(
            scores=values,
            human=np.where(rated, median >= pass_at, np.nan),
            at_pass_level=values >= pass_at,
            pass_level=None,
            population=population,
            grades=_grades(lower_middle, values, ratings) if is_graded else None,
        )
        all_judged.append(
            JudgeScores(
                name=column,
                observations=observations,
                tally=Tally(scored=int((~missing).sum()), errors=int(missing.sum())),
                notes=notes,
                notes_on_unscored=notes,
                cost_per_1000=panel.prices.get(column) if panel else None,
                slices={column: values_of[column] for column in slices},
                versions=values_of[agent_version] if agent_version else (),
            )
        )
    assessments = assess(all_judged, kappa_bar=options.kappa_bar, seed=options.seed, rule=options.rule)
    choice = choose(", ".join(human), assessments)
    if panel:
        from kappaloop.workflows.calibrate.panel_search import PanelInputs
        from kappaloop.workflows.calibrate.panels import with_panel

        panel_inputs = PanelInputs(
            base=max((each.judged for each in assessments), key=lambda each: each.tally.scored),
            columns={each.name: each.observations.scores for each in all_judged},
            prices={each.name: each.cost_per_1000 for each in all_judged},
            singles={each.title: each for each in assessments},
        )
        choice = with_panel(choice.name, panel_inputs, panel, options)
    if out:
        _write_decisions(out, table, choice.rivals)
    return CalibrationReport.of([choice])


def _check_panel(panel: PanelOptions, scores: Sequence[str]) -> None:
    if taken := sorted({PANEL, ESCALATION, VOTE}.intersection(scores)):
        raise InputError(f"The name {taken[0]!r} is the panel's own. Rename that column.")
    if unknown := [name for name in panel.prices if name not in scores]:
        raise InputError(f"--price names {unknown[0]!r}, which is no --score. {suggest(unknown[0], scores)}")


def _categories(texts: Sequence[str]) -> list[str]:
    """Give each cell the commonest spelling of its word, so that "Billing" and "billing." are one slice."""
    commonest_spelling = {"": NO_VALUE}
    for text, _ in Counter(texts).most_common():
        commonest_spelling.setdefault(cells.keyword(text), text)
    respelled = {text: commonest_spelling[cells.keyword(text)] for text in set(texts)}
    return [respelled[text] for text in texts]


def _middle_ratings(ratings: Floats) -> tuple[Floats, Floats]:
    """Find each row's lower and upper middle rating. They can differ only with an even number of raters."""
    ordered = np.sort(ratings, axis=0)
    count = (~np.isnan(ratings)).sum(axis=0)
    rows = np.arange(len(count))
    return ordered[(count - 1) // 2, rows], ordered[count // 2, rows]


def _grades(human: Floats, scores: Floats, ratings: Floats) -> Grades | None:
    """Put people's ratings and the scores on one scale, if the scores are whole numbers in the range people used."""
    human_levels = np.unique(ratings[~np.isnan(ratings)])
    judge_levels = np.unique(scores[~np.isnan(scores)])
    if len(human_levels) < 3 or human_levels[-1] - human_levels[0] >= _MOST_GRADES:
        return None
    scale = np.arange(round(human_levels[0]), round(human_levels[-1]) + 1)
    on_scale = np.isin(human_levels, scale).all() and np.isin(judge_levels, scale).all()
    return Grades(human=human, judge=scores, scale=scale.tolist()) if on_scale else None


def _write_decisions(path: Path, table: Table, assessments: Sequence[Assessment]) -> None:
    """Write the table as CSV with a pass-or-fail column for each judge, left empty where it made no decision."""
    columns = {}
    for assessment in assessments:
        observations = assessment.judged.observations
        name = assessment.judged.name
        panel = assessment.judged.panel
        threshold = assessment.evidence.threshold
        scores = (observations.fitted or observations).scores
        is_sure = ~np.isnan(scores)
        if panel:
            scores_by_title = {each.title: each.judged.observations.scores for each in assessments}
            is_sure &= apply_panel(panel.panel, scores_by_title).is_sure
        columns[f"{name}_passed"] = [
            str(score >= threshold).lower() if sure and threshold is not None else ""
            for score, sure in zip(scores, is_sure, strict=True)
        ]
        if panel and not panel.panel.is_vote:
            columns[f"{name}_probability"] = ["" if np.isnan(score) else f"{score:.10g}" for score in scores]
    # Decisions from an earlier run make way for the new ones.
    kept = [index for index, name in enumerate(table.header) if name not in columns]
    decision_rows = [list(columns), *zip(*columns.values(), strict=True)]
    rows = zip([table.header, *table.rows], decision_rows, strict=True)
    write_csv(path, ([*(row[index] for index in kept), *decisions] for row, decisions in rows))
