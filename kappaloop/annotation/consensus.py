"""One answer per trace from several annotators."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median, median_low

from kappaloop.core.label import Abstention, Answer, Label
from kappaloop.core.rubric import Rubric


@dataclass(frozen=True)
class Consensus:
    """`level` is None if nobody gave one. `votes` has each annotator's own pass or fail, in order of name."""

    passed: bool
    level: int | None
    votes: dict[str, bool]
    adjudicated: bool

    @property
    def disputed(self) -> bool:
        """Whether annotators disagree about pass or fail, and nobody has ruled."""
        return len(set(self.votes.values())) > 1 and not self.adjudicated


def consensus(labels: Sequence[Label], rubric: Rubric) -> Consensus:
    """Pass on the median level. Where some labels are a plain pass or fail, on a strict majority.

    If there is an adjudicator's label, the annotators' labels do not count.
    """
    rulings = [label for label in labels if label.adjudicated]
    deciding = rulings or labels
    bar = rubric.pass_level
    levels = [label.level for label in deciding if label.level is not None]
    majority = sum(label.passes(bar) for label in deciding) > len(deciding) / 2
    return Consensus(
        passed=median(levels) >= bar if len(levels) == len(deciding) else majority,
        level=median_low(levels) if levels else None,
        votes=dict(sorted((label.annotator, label.passes(bar)) for label in labels if not label.adjudicated)),
        adjudicated=bool(rulings),
    )


def one_each(answers: Iterable[Answer]) -> list[Answer]:
    """Leave each person one answer per question and trace: the last one, and never a skip over an answer.

    A label file has no times. It beats Label Studio, so that it can serve to correct a label.
    """

    def standing(answer: Answer) -> tuple[bool, bool, float]:
        is_skip = isinstance(answer, Abstention) and answer.why == "skipped"
        return not is_skip, answer.source == "import", answer.updated_at or 0.0

    return list({each.voice: each for each in sorted(answers, key=standing)}.values())
