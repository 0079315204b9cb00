"""The traces on which a judge and the labels are furthest apart."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from kappaloop.annotation.consensus import Consensus, consensus
from kappaloop.annotation.reading import Passage, brief_of, said, steps_of
from kappaloop.calibration.evidence import Observations
from kappaloop.core.arrays import Flags
from kappaloop.core.redaction import Redactor
from kappaloop.core.units import JudgedUnit, Marks
from kappaloop.core.verdict import Verdict
from kappaloop.store.store import Store
from kappaloop.workflows.calibrate.assessment import Assessment
from kappaloop.workflows.swept import JudgedTraces

_LONGEST_PASSAGE = 2000
_MOST_PASSAGES = 120


@dataclass(frozen=True, kw_only=True)
class Disagreement:
    """A trace on which the judge and the labels disagree, ready to show, with all its text redacted.

    `answers` has each annotator's name, with their label and comment. For a judge of steps or calls, `judge_marked`
    and `people_marked` say which ones each found wrong.
    """

    trace_id: str
    score: float
    judge_passed: bool
    reason: str
    answers: list[Passage]
    trace: list[Passage]
    judge_marked: str | None = None
    people_marked: str | None = None


def worst_disagreements(
    assessment: Assessment, store: Store, redact: Sequence[str], count: int, *, among: Collection[str]
) -> list[Disagreement]:
    """Load and redact up to `count` of the traces on which the judge was most confidently wrong, `among` these ids.

    It goes by the labels as they now stand, those that cannot certify the judge included.
    """
    judged = assessment.judged
    threshold = assessment.evidence.threshold
    if threshold is None:
        return []
    labels = judged.latest_labels
    rubric = (
        judged.judge.rubric if judged.judge else next(j.rubric for j in store.judges()[::-1] if j.name == judged.name)
    )
    ids = [verdict.trace_id for verdict in judged.verdicts]
    agreed = [consensus(labels[each], rubric) if each in labels and each in among else None for each in ids]
    observations = replace(judged.observations, human=np.array([each and each.passed for each in agreed], dtype=float))
    if observations.grades:
        levels = np.array([each and each.level for each in agreed], dtype=float)
        observations = replace(observations, grades=replace(observations.grades, human=levels))
    ranked = ranked_disagreements(observations, threshold, among=~np.isnan(observations.human))
    traces = JudgedTraces(store)

    def disagreement_on(verdict: Verdict, people: Consensus | None) -> Disagreement:
        redactor = Redactor(redact)
        trace = traces.get(verdict.trace_id)
        assert trace is not None and verdict.score is not None and people is not None  # noqa: PT018
        trace = redactor.trace(trace)
        return Disagreement(
            trace_id=trace.id,
            score=verdict.score,
            judge_passed=verdict.score >= threshold,
            reason=redactor.text(verdict.reason),
            answers=[Passage(label.annotator, said(label, redactor).strip()) for label in labels[trace.id]],
            trace=_clipped([*brief_of(trace), *steps_of(trace)]),
            # A panel's score is no one member's, and so neither are its marks.
            judge_marked=None if judged.panel else _marked(rubric.judged, verdict.marks),
            people_marked=_marked(rubric.judged, people.marks),
        )

    return [disagreement_on(judged.verdicts[item], agreed[item]) for item in ranked[:count]]


def _marked(unit: JudgedUnit, marks: Marks | None) -> str | None:
    if not unit.is_marked:
        return None
    if marks is None:
        return "Not named, or not agreed on"
    titles = (unit.title(number) + (" (decisive)" if number == marks.decisive else "") for number in marks.wrong)
    return ", ".join(titles) or "Nothing"


def ranked_disagreements(observations: Observations, threshold: float, *, among: Flags) -> list[int]:
    """List the indices of the items that the judge got wrong, among those marked in `among`.

    False passes and false fails take turns, and each kind starts with the judge's most confident mistake.
    """
    labelled = observations.eligible[among[observations.eligible]]
    levels = np.nan_to_num(observations.grades.human) if observations.grades else np.zeros(len(observations.scores))
    judge_passed = observations.scores[labelled] >= threshold
    human_passed = observations.human[labelled] == 1
    false_passes = sorted(
        labelled[judge_passed & ~human_passed], key=lambda item: (-observations.scores[item], levels[item])
    )
    false_fails = sorted(
        labelled[~judge_passed & human_passed], key=lambda item: (observations.scores[item], -levels[item])
    )
    return [int(item) for pair in zip_longest(false_passes, false_fails) for item in pair if item is not None]


def _clipped(passages: list[Passage]) -> list[Passage]:
    """Cut the middle out of a long run and of each long text, so that the report stays small enough to send."""
    if (excess := len(passages) - _MOST_PASSAGES) > 0:
        gap = Passage("Omitted", f"[... {excess} passages ...]")
        passages = [*passages[: _MOST_PASSAGES // 2], gap, *passages[-_MOST_PASSAGES // 2 :]]
    return [Passage(heading, _clipped_text(text)) for heading, text in passages]


def _clipped_text(text: str) -> str:
    excess = len(text) - _LONGEST_PASSAGE
    if excess <= 0:
        return text
    half = _LONGEST_PASSAGE // 2
    return f"{text[:half]} [... {excess} characters omitted ...] {text[-half:]}"
