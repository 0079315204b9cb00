"""All that labelling has produced, which no sweep can make again."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kappaloop.core.digest import digest
from kappaloop.core.form import Form
from kappaloop.core.label import Answer
from kappaloop.core.ledger import Measuring, Showing
from kappaloop.core.question import Question
from kappaloop.core.sample import Sample

_STAND_IN = re.compile(r"\(The procedure [0-9a-f]{32} was not saved with the labels\.\)")


@dataclass(frozen=True, kw_only=True)
class SavedLabels:
    """Answers with their questions and samples, the projects that collect them, and the ledger of their use."""

    answers: Sequence[Answer] = ()
    questions: Sequence[Question] = ()
    samples: Sequence[Sample] = ()
    forms: Sequence[Form] = ()
    ledger: Sequence[Measuring | Showing] = ()


def stand_in_for(procedure: str) -> str:
    """What is saved in place of a procedure's text, which is often the agent's system prompt."""
    return (
        procedure if is_stand_in(procedure) else f"(The procedure {digest(procedure)} was not saved with the labels.)"
    )


def is_stand_in(procedure: str) -> bool:
    return bool(_STAND_IN.fullmatch(procedure))
