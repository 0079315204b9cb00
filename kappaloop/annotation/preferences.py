"""People's preferences between two runs. A preference is a label on a rubric of three levels."""

from collections import defaultdict
from collections.abc import Sequence

from kappaloop.annotation.consensus import one_each
from kappaloop.core.label import Answer, Label
from kappaloop.core.pair import Pair
from kappaloop.core.rubric import Level, Rubric

_TIE = 2
_LEVELS = (
    Level(score=_TIE - 1, name="A", description="Run A is better."),
    Level(score=_TIE, name="Tie", description="Neither is better."),
    Level(score=_TIE + 1, name="B", description="Run B is better."),
)


def preference_rubric(rubric: Rubric) -> Rubric:
    """The rubric's question, asked of two runs. Its pass level is never read."""
    return Rubric(question=f"Which run does better on this? {rubric.question}", levels=_LEVELS, pass_level=_TIE)


def preferences(judge: str, pairs: Sequence[Pair], answers: Sequence[Answer]) -> dict[str, int]:
    """By pair key: +1 if more people prefer the candidate, -1 if more prefer the baseline, or else 0."""
    for_first_slot = defaultdict[str, int](int)
    for answer in one_each(answer for answer in answers if answer.of_pair and answer.judge == judge):
        if isinstance(answer, Label) and answer.level is not None:
            for_first_slot[answer.trace_id] += _TIE - answer.level
    return {
        pair.key: max(-1, min(1, for_first_slot[pair.key])) * (1 if pair.people_see_candidate_first else -1)
        for pair in pairs
        if pair.key in for_first_slot
    }
