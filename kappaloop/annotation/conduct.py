"""How each annotator works, and signs that one is not reading."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from kappaloop.core.label import Abstention, Answer, Label

_FEWEST_TIMED_TRACES = 5
_FEWEST_SECONDS_PER_QUESTION = 3
_FEWEST_EQUAL_LABELS = 10
_TOO_UNLIKELY = 0.01


@dataclass(frozen=True, kw_only=True)
class Conduct:
    """A summary of one annotator's work, with flags for signs that they are not reading.

    `labels`, `skipped`, `cannot_tell` and `withdrawn` count questions on single traces. Of the labels, some were
    `corrected` later, and some given `after_verdict`, when the judge's had been seen. `own_disputes` counts their
    rulings on questions that they had labelled themselves. A flag removes no label.
    """

    name: str
    traces: int
    labels: int
    skipped: int
    cannot_tell: int
    withdrawn: int
    corrected: int
    after_verdict: int
    pairs: int
    median_seconds: float | None
    too_fast: bool
    one_answer: list[str]
    own_disputes: int


def conduct_of_each(answers: Sequence[Answer]) -> list[Conduct]:
    """Summarise each annotator's work, in order of name.

    `one_answer` names the judges for which an annotator's labels never vary, though other people's do.
    """
    everyone = _tallies(answers)
    by_name = defaultdict(list)
    for answer in answers:
        by_name[answer.annotator].append(answer)
    return [_conduct(name, own, everyone) for name, own in sorted(by_name.items())]


def _conduct(name: str, answers: Sequence[Answer], everyone: dict[str, Counter[object]]) -> Conduct:
    pairs = {answer.trace_id for answer in answers if answer.of_pair}
    answers = [answer for answer in answers if not answer.of_pair]
    labels = [answer for answer in answers if isinstance(answer, Label)]
    abstained = Counter(answer.why for answer in answers if isinstance(answer, Abstention))
    visits = Counter((label.trace_id, label.seconds) for label in labels if label.seconds is not None)
    paces = [seconds / questions for (_, seconds), questions in visits.items()]
    own = _tallies(labels)
    return Conduct(
        name=name,
        traces=len({answer.trace_id for answer in answers}),
        labels=len(labels),
        skipped=abstained["skipped"],
        cannot_tell=abstained["cannot_tell"],
        withdrawn=abstained["withdrawn"],
        corrected=sum(label.is_correction for label in labels),
        after_verdict=sum(label.saw_verdict for label in labels),
        pairs=len(pairs),
        median_seconds=median(seconds for _, seconds in visits) if visits else None,
        too_fast=len(paces) >= _FEWEST_TIMED_TRACES and median(paces) < _FEWEST_SECONDS_PER_QUESTION,
        one_answer=[judge for judge in sorted(own) if _is_stuck(own[judge], everyone[judge] - own[judge])],
        own_disputes=_own_disputes(labels),
    )


def _own_disputes(labels: Sequence[Label]) -> int:
    labelled = {label.voice for label in labels if not label.adjudicated}
    return sum(replace(label, adjudicated=False).voice in labelled for label in labels if label.adjudicated)


def _tallies(answers: Sequence[Answer]) -> dict[str, Counter[object]]:
    """For each judge, how often each label was given."""
    tallies = defaultdict[str, Counter[object]](Counter)
    for answer in answers:
        if isinstance(answer, Label) and not answer.of_pair:
            tallies[answer.judge][answer.level, answer.passed] += 1
    return tallies


def _is_stuck(own: Counter[object], others: Counter[object]) -> bool:
    if len(own) > 1 or own.total() < _FEWEST_EQUAL_LABELS:
        return False
    # Where nearly every trace passes, a run of passes is no sign of anything.
    chance = (others[next(iter(own))] + 1) / (others.total() + 2)
    return chance ** own.total() < _TOO_UNLIKELY
