"""One answer per trace from several annotators."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median, median_low

from kappaloop.core.label import Abstention, Answer, Label
from kappaloop.core.rubric import Rubric


@dataclass(frozen=True)
class Consensus:
    """What the labels for one question on one trace add up to.

    `level` is None if nobody gave one. `votes` has each annotator's own pass or fail, in order of name.
    """

    passed: bool
    level: int | None
    votes: dict[str, bool]
    adjudicated: bool

    @property
    def disputed(self) -> bool:
        """Whether annotators disagree about pass or fail, and nobody has ruled."""
        return len(set(self.votes.values())) > 1 and not self.adjudicated


def consensus(labels: Sequence[Label], rubric: Rubric) -> Consensus:
    """Combine several people's labels for one question into one decision.

    The trace passes if the median level does. Where some labels are a plain pass or fail, it needs a strict majority
    instead. If there is an adjudicator's label, the annotators' labels do not count.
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
    """Keep one answer from each person for each question and trace.

    The last one is kept, but a skip never replaces a real answer. A label file has no times. Its answers win over Label
    Studio's, so that a file can be used to correct a label. A correction wins over both.
    """

    def standing(answer: Answer) -> tuple[bool, bool, bool, float]:
        is_skip = isinstance(answer, Abstention) and answer.why == "skipped"
        return answer.is_correction, not is_skip, answer.source == "import", answer.updated_at or 0.0

    return list({each.voice: each for each in sorted(answers, key=standing)}.values())
