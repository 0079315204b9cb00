"""Label tables: a row for each trace, judge and annotator, or a row for each trace with a column for each question."""

from collections.abc import Mapping
from dataclasses import replace

from kappaloop.annotation.intake import Intake
from kappaloop.annotation.layout import Layout
from kappaloop.annotation.scores import ABSTENTIONS, BadAnswerError, OffScaleError, read_answer
from kappaloop.annotation.targets import LabelTarget, Targets
from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.label import Answer, AnswerKey
from kappaloop.files import cells
from kappaloop.files.table import Table


def read_labels(
    table: Table, layout: Layout, targets: Targets, *, annotator: str | None = None, skip_unknown: bool = False
) -> Intake:
    """Read every row, or raise on the first bad one. `annotator` stands in where the file names none."""
    entries = list(layout.entries(table))
    targets = targets.for_page(keys=(entry.cells["item"] for entry in entries))
    found: dict[AnswerKey, tuple[int, Answer]] = {}
    intake = Intake()
    for index, row, columns in entries:
        if cells.is_missing(row["score"]):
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
        except BadAnswerError as error:
            fix = " Or say what it means, with --word WORD=SCORE." if isinstance(error, OffScaleError) else ""
            raise table.error(index, columns[error.column], f"{error}{fix}") from None
        first, earlier = found.setdefault(answer.key, (index, answer))
        if replace(earlier, comment=answer.comment) != answer:
            problem = f"{answer.annotator} labels this trace differently on {table.place(first)}. Keep one."
            raise table.error(index, columns["score"], problem)
        intake.repeated += first != index
        if not row["item"]:
            intake.found_by_id.add(answer.key)
    intake.answers = [answer for _, answer in found.values()]
    return intake


def _answer(row: Mapping[str, str], target: LabelTarget, targets: Targets, annotator: str | None) -> Answer:
    judge = cells.identifier(row["judge"])
    if not judge:
        raise BadAnswerError("judge", "this row has a score but names no judge. Move the score to its question's row.")
    try:
        rubric = targets.rubric(target, judge)
    except InputError as error:
        raise BadAnswerError("judge", str(error)) from None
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
        row["score"],
        row["wrong_calls"],
        rubric,
        call_count=target.call_count,
        annotator=name,
        origin=f"{'ruling' if adjudicated else 'file'} {about.get('sample', 0)}/{name}",
        adjudicated=adjudicated,
        comment=row["comment"],
        **about,
    )
