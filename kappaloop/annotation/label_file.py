"""Label tables: a row for each answer, for each step, or for each trace with a column for each question."""

from collections.abc import Mapping
from dataclasses import replace

from kappaloop.annotation.intake import Intake
from kappaloop.annotation.layout import Layout
from kappaloop.annotation.marking import BadAnswerError, filled
from kappaloop.annotation.scores import ABSTENTIONS, OffScaleError, read_answer
from kappaloop.annotation.step_rows import StepRows
from kappaloop.annotation.targets import LabelTarget, Targets
from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.label import Answer, AnswerKey
from kappaloop.core.units import STEPS
from kappaloop.files import cells
from kappaloop.files.table import Table


def read_labels(
    table: Table, layout: Layout, targets: Targets, *, annotator: str | None = None, skip_unknown: bool = False
) -> Intake:
    """Read every row, or raise on the first bad one. `annotator` stands in where the file names none."""
    entries = list(layout.entries(table))
    targets = targets.for_page(keys=(entry.cells["item"] for entry in entries))
    found: dict[AnswerKey, tuple[int, Answer]] = {}
    by_step: dict[AnswerKey, StepRows] = {}
    intake = Intake()
    for index, row, columns in entries:
        if cells.is_missing(row["score"]) and not filled(row):
            # An exported sheet's rows of trace text ask nothing.
            intake.blank += bool(row["judge"] or not row["item"])
            continue
        target = targets.find(key=row["item"], trace_id=row["trace_id"])
        if target is None and (skip_unknown or cells.identifier(row["score"]) in ABSTENTIONS):
            intake.unknown += 1
            continue
        try:
            if target is None:
                raise BadAnswerError("trace_id", targets.why_unknown(row["trace_id"]))
            answer = _answer(row, target, targets, row["annotator"] or annotator)
            if answer is None:
                intake.blank += 1
                continue
            if not row["item"]:
                intake.found_by_id.add(answer.key)
            if not cells.is_missing(row["step"]) and targets.rubric(target, answer.judge).judged is STEPS:
                if trace := target.read_run():
                    by_step.setdefault(answer.key, StepRows(index, STEPS.markable(trace))).add(
                        row["step"], answer, trace
                    )
                continue
        except BadAnswerError as error:
            fix = " Or say what it means, with --word WORD=SCORE." if isinstance(error, OffScaleError) else ""
            raise table.error(index, columns[error.column], f"{error}{fix}") from None
        first, earlier = found.setdefault(answer.key, (index, answer))
        if replace(earlier, comment=answer.comment) != answer:
            problem = f"{answer.annotator} labels this trace differently on {table.place(first)}. Keep one."
            raise table.error(index, columns["score"], problem)
        intake.repeated += first != index
    for key in by_step.keys() & found.keys():
        problem = (
            f"this labels the whole run, and {table.place(by_step[key].first_row)} one of its steps. Keep one kind."
        )
        raise table.error(found[key][0], layout.column("step"), problem)
    of_steps = [label for rows in by_step.values() if (label := rows.label())]
    if unknown := len(by_step) - len(of_steps):
        intake.notes.append(f"Runs left unlabelled, since no step is wrong and some have no score: {unknown}.")
    filled_in = {column for entry in entries for column in filled(entry.cells, STEPS)}
    if filled_in and not by_step and all(column.startswith("decisive") for column in filled_in):
        intake.notes.append(
            "Only decisive steps are named, so step kappa and first error take all other steps as correct. If people "
            "did not check those, go by the decisive step's figure alone."
        )
    intake.answers = [*(answer for _, answer in found.values()), *of_steps]
    intake.found_by_id &= {answer.key for answer in intake.answers}
    return intake


def _answer(row: Mapping[str, str], target: LabelTarget, targets: Targets, annotator: str | None) -> Answer | None:
    """The row's answer. With marks and no score it is a fail, or None if the marks are not for this judge."""
    judge = cells.identifier(row["judge"])
    if not judge:
        raise BadAnswerError(
            "judge", "this row has a score or a mark but names no judge. Move it to its question's row."
        )
    try:
        rubric = targets.rubric(target, judge)
    except InputError as error:
        raise BadAnswerError("judge", str(error)) from None
    is_unscored = cells.is_missing(row["score"])
    if is_unscored and not filled(row, rubric.judged):
        return None
    if not annotator:
        raise BadAnswerError("annotator", "no annotator is named. Fill this column in, or pass --annotator NAME.")
    adjudicated = (
        False if cells.is_missing(row["adjudicated"]) else cells.OUTCOMES.get(cells.keyword(row["adjudicated"]))
    )
    if adjudicated is None:
        raise BadAnswerError("adjudicated", f"{excerpt(row['adjudicated'])} is neither yes nor no. Correct it.")
    # One person must not vote twice by typing their name in two ways.
    name = annotator.casefold()
    about = target.fields(judge)
    return read_answer(
        "fail" if is_unscored else row["score"],
        row,
        rubric,
        read_run=target.read_run,
        annotator=name,
        origin=f"{'ruling' if adjudicated else 'file'} {about.get('sample', 0)}/{name}",
        adjudicated=adjudicated,
        comment=row["comment"],
        **about,
    )
