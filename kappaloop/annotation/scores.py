"""What an annotator typed or chose, as an answer to a rubric."""

from collections.abc import Mapping
from typing import Any, Literal

from kappaloop.annotation.marking import BadAnswerError, ReadRun, filled, read_marks
from kappaloop.annotation.shown_extras import EXTRAS_KEY, extras_key
from kappaloop.core.errors import excerpt
from kappaloop.core.label import Abstention, Answer, Label
from kappaloop.core.rubric import Rubric
from kappaloop.core.units import CALLS, STEPS
from kappaloop.files import cells

ABSTENTIONS: dict[str, Literal["skipped", "cannot_tell"]] = {
    "skip": "skipped",
    "skipped": "skipped",
    "cannot_tell": "cannot_tell",
    "not_applicable": "cannot_tell",
}


class OffScaleError(BadAnswerError):
    """A score that is neither a level of the rubric nor pass or fail."""


def read_answer(score: str, marked: Mapping[str, str], rubric: Rubric, *, read_run: ReadRun, **fields: Any) -> Answer:
    """Turn what an annotator typed or chose into a label or an abstention.

    `marked` has what they marked wrong, and the key of the extras on their page, by the column of a label file.
    `fields` say who answered and about what.
    """
    if why := ABSTENTIONS.get(cells.identifier(score)):
        return Abstention(why=why, **fields)
    level, passed = _score(score, rubric, fields["judge"])
    unit = rubric.judged
    marks = read_marks(marked, unit, read_run)
    if passed and marks.wrong:
        problem = f"a trace with a wrong {unit.name} cannot pass. Change the score, or clear this."
        raise BadAnswerError(filled(marked, unit)[0], problem)
    return Label(
        rubric_version=rubric.version,
        scale=rubric.scale,
        level=level,
        passed=passed,
        wrong_calls=marks.wrong if unit is CALLS else (),
        wrong_steps=marks.wrong if unit is STEPS else (),
        decisive_step=marks.decisive,
        extras_key=(marked.get(EXTRAS_KEY) or extras_key(rubric, read_run())) if rubric.has_extras else None,
        **fields,
    )


def _score(score: str, rubric: Rubric, judge: str) -> tuple[int | None, bool | None]:
    word = cells.keyword(score)
    number = cells.number(score)
    level = rubric.level_named(word)
    if level is None and word in cells.OUTCOMES:
        return None, cells.OUTCOMES[word]
    if number in rubric.scale and not cells.comma_is_ambiguous(word):
        level = int(number or 0)
    if level is None:
        scale = ", ".join(map(str, rubric.scale))
        raise OffScaleError("score", f"{excerpt(score)} is off the scale of {judge}. Use {scale}, pass or fail.")
    return (None, bool(level)) if rubric.judged.is_marked else (level, None)
