"""What a judge was taught from labels, and the record of which labels those were."""

from dataclasses import dataclass

from kappaloop.core.digest import digest
from kappaloop.core.rubric import Frozen, Text


class Example(Frozen):
    """A labelled run, as text."""

    run: Text
    answer: Text


class Lessons(Frozen):
    """`id` leads to the store's record, and so outlasts an edit of the text or a change of model."""

    id: Text
    guidance: tuple[Text, ...] = ()
    examples: tuple[Example, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Teaching:
    """`seen` holds the groups and the hashes of the traces whose labels the lessons rest on. A group can be renamed.

    `tested` holds the fingerprints of the versions with these lessons that met the held-out labels.
    """

    judge: str
    lessons: Lessons
    seen: tuple[str, ...]
    tested: tuple[str, ...] = ()


def is_for_training(unit: str) -> bool:
    """Half of all groups. No seed moves it, so no later attempt can train on what an earlier one held out."""
    return int(digest(["training", unit])[:8], 16) % 2 == 0
