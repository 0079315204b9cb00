"""What a judge was taught from labels, and the record of which labels those were."""

from dataclasses import dataclass

from kappaloop.core.digest import digest
from kappaloop.core.rubric import Frozen, Text


class Example(Frozen):
    """A labelled run, as text."""

    run: Text
    """The text of the run."""
    answer: Text
    """The answer that people gave."""


class Lessons(Frozen):
    """The guidance and examples that `improve` adds to a judge's prompt, in `prompts/<judge>.lessons.yaml`."""

    id: Text
    """Finds the store's record of how they were learnt, even after an edit of the text or a change of model. Leave it
    as it is.
    """
    guidance: tuple[Text, ...] = ()
    """Advice to the judge, in plain words."""
    examples: tuple[Example, ...] = ()
    """Worked examples."""


@dataclass(frozen=True, kw_only=True)
class Teaching:
    """The store's record of which labels a judge's lessons were learnt from.

    `seen` holds the groups of the traces behind those labels, and also their hashes, because a group can be renamed.
    `tested` holds the fingerprints of the versions with these lessons that were tested on the held-out labels.
    """

    judge: str
    lessons: Lessons
    seen: tuple[str, ...]
    tested: tuple[str, ...] = ()


def is_for_training(unit: str) -> bool:
    """Whether a group, or a trace with no group, is in the half that is used for training.

    The split takes no seed, so no later attempt can train on what an earlier one held out.
    """
    return int(digest(["training", unit])[:8], 16) % 2 == 0
