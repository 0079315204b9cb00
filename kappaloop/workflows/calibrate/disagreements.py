"""The traces on which a judge and the labels are furthest apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kappaloop.annotation.reading import Passage, brief_of, said, steps_of
from kappaloop.calibration.evidence import Observations
from kappaloop.core.arrays import Flags
from kappaloop.core.redaction import Redactor
from kappaloop.core.verdict import Verdict
from kappaloop.store.store import Store
from kappaloop.workflows.calibrate.assessment import Assessment

_LONGEST_PASSAGE = 2000
_MOST_PASSAGES = 120


@dataclass(frozen=True, kw_only=True)
class Disagreement:
    """All text is redacted. `answers` has each annotator's name, with their label and comment."""

    trace_id: str
    score: float
    judge_passed: bool
    reason: str
    answers: list[Passage]
    trace: list[Passage]


def worst_disagreements(assessment: Assessment, store: Store, redact: Sequence[str], count: int) -> list[Disagreement]:
    judged = assessment.judged
    threshold = assessment.evidence.threshold
    if threshold is None:
        return []
    ranked = ranked_disagreements(judged.observations, threshold, among=~np.isnan(judged.observations.human))

    def shown(verdict: Verdict) -> Disagreement:
        redactor = Redactor(redact)
        trace = store.trace(verdict.trace_id)
        assert trace is not None and verdict.score is not None  # noqa: PT018
        trace = redactor.trace(trace)
        return Disagreement(
            trace_id=trace.id,
            score=verdict.score,
            judge_passed=verdict.score >= threshold,
            reason=redactor.text(verdict.reason),
            answers=[Passage(label.annotator, said(label, redactor).strip()) for label in judged.labels[trace.id]],
            trace=_clipped([*brief_of(trace), *steps_of(trace)]),
        )

    return [shown(judged.verdicts[item]) for item in ranked[:count]]


def ranked_disagreements(observations: Observations, threshold: float, *, among: Flags) -> list[int]:
    """False passes and false fails in turn, each with the judge's most confident first."""
    labelled = observations.eligible[among[observations.eligible]]
    levels = np.nan_to_num(observations.grades.human) if observations.grades else np.zeros(len(observations.scores))
    passed = observations.scores[labelled] >= threshold
    human = observations.human[labelled] == 1
    false_passes = sorted(labelled[passed & ~human], key=lambda item: (-observations.scores[item], levels[item]))
    false_fails = sorted(labelled[~passed & human], key=lambda item: (observations.scores[item], -levels[item]))
    return [int(item) for _, item in sorted([*enumerate(false_passes), *enumerate(false_fails)], key=lambda at: at[0])]


def _clipped(passages: list[Passage]) -> list[Passage]:
    """Long texts and long runs lose their middles, so that the report stays small enough to send."""
    if (excess := len(passages) - _MOST_PASSAGES) > 0:
        gap = Passage("Omitted", f"[... {excess} passages ...]")
        passages = [*passages[: _MOST_PASSAGES // 2], gap, *passages[-_MOST_PASSAGES // 2 :]]
    half = _LONGEST_PASSAGE // 2
    return [
        Passage(heading, f"{text[:half]} [... {cut} characters omitted ...] {text[-half:]}")
        if (cut := len(text) - _LONGEST_PASSAGE) > 0
        else Passage(heading, text)
        for heading, text in passages
    ]
