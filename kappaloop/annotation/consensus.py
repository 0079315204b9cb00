"""One answer per trace from several annotators."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median, median_low

from kappaloop.core.label import Abstention, Answer, Label
from kappaloop.core.rubric import Rubric
from kappaloop.core.units import Marks


@dataclass(frozen=True)
class Consensus:
    """What the labels for one question on one trace add up to.

    `level` is None if nobody gave one. `votes` has each annotator's own pass or fail, in order of name. `marks` has
    the wrong steps or calls. It is None for a fail in which people named none, or agreed on none.
    """

    passed: bool
    level: int | None
    votes: dict[str, bool]
    adjudicated: bool
    marks: Marks | None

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
    passed = median(levels) >= bar if len(levels) == len(deciding) else majority
    return Consensus(
        passed=passed,
        level=median_low(levels) if levels else None,
        votes=dict(sorted((label.annotator, label.passes(bar)) for label in labels if not label.adjudicated)),
        adjudicated=bool(rulings),
        marks=Marks() if passed else _agreed_marks(deciding, bar),
    )


def _agreed_marks(labels: Sequence[Label], pass_level: int) -> Marks | None:
    """A step or call is wrong if at least half of the labels mark it, as a run fails if half of them fail it.

    A pass marks none, and a fail that names none has no say. Of the wrong steps, the decisive one is that which most
    labels call so, and the earliest of equals.
    """
    marked = [{*label.wrong_calls, *label.wrong_steps} for label in labels]
    voters = sum(bool(numbers) or label.passes(pass_level) for label, numbers in zip(labels, marked, strict=True))
    counts = Counter(number for numbers in marked for number in numbers)
    wrong = tuple(sorted(number for number, count in counts.items() if count >= voters / 2))
    named = Counter(label.decisive_step for label in labels)
    decisive = max((number for number in wrong if named[number]), key=named.__getitem__, default=None)
    return Marks(wrong=wrong, decisive=decisive) if wrong else None


def one_each(answers: Iterable[Answer]) -> list[Answer]:
    """Keep one answer from each person for each question and trace.

    The last one is kept, but a skip never replaces a real answer. A label file has no times. Its answers win over Label
    Studio's, so that a file can be used to correct a label. A correction wins over both.
    """

    def standing(answer: Answer) -> tuple[bool, bool, bool, float]:
        is_skip = isinstance(answer, Abstention) and answer.why == "skipped"
        return answer.is_correction, not is_skip, answer.source == "import", answer.updated_at or 0.0

    return list({each.voice: each for each in sorted(answers, key=standing)}.values())
