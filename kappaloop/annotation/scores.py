"""What an annotator typed or chose, as an answer to a rubric."""

import re
from typing import Any, Literal

from kappaloop.core.errors import excerpt
from kappaloop.core.label import Abstention, Answer, Label
from kappaloop.core.rubric import Rubric
from kappaloop.files import cells

ABSTENTIONS: dict[str, Literal["skipped", "cannot_tell"]] = {
    "skip": "skipped",
    "skipped": "skipped",
    "cannot_tell": "cannot_tell",
    "not_applicable": "cannot_tell",
}


class BadAnswerError(ValueError):
    """An answer that the rubric does not allow. `column` says which part of it."""

    def __init__(self, column: str, problem: str) -> None:
        super().__init__(problem)
        self.column = column


class OffScaleError(BadAnswerError):
    """A score that is neither a level of the rubric nor pass or fail."""


def read_answer(score: str, wrong_calls: str, rubric: Rubric, *, call_count: int | None, **fields: Any) -> Answer:
    """Turn what an annotator typed or chose into a label or an abstention.

    `fields` say who answered and about what.
    """
    if why := ABSTENTIONS.get(cells.identifier(score)):
        return Abstention(why=why, **fields)
    level, passed = _score(score, rubric, fields["judge"])
    return Label(
        rubric_version=rubric.version,
        scale=rubric.scale,
        level=level,
        passed=passed,
        wrong_calls=_wrong_calls(wrong_calls, call_count, passed) if rubric.unit == "call" else (),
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
    return (None, bool(level)) if rubric.unit == "call" else (level, None)


def _wrong_calls(text: str, call_count: int | None, passed: bool | None) -> tuple[int, ...]:
    if cells.is_missing(text) or call_count is None:
        return ()
    numbers = [cells.number(word) for word in re.split(r"[\s,;]+", text.strip("[], "))]
    if not all(number in range(1, call_count + 1) for number in numbers):
        raise BadAnswerError(
            "wrong_calls", f"{excerpt(text)} must list call numbers from 1 to {call_count}, as in 1 3."
        )
    if passed:
        raise BadAnswerError("wrong_calls", "a trace with a wrong call cannot pass. Change the score, or clear this.")
    return tuple(sorted({int(number) for number in numbers if number}))
