"""The worst disagreements between a judge and the labels, as the report shows them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from markupsafe import Markup

from kappaloop.annotation.consensus import Consensus, consensus
from kappaloop.annotation.reading import Passage, said
from kappaloop.core.redaction import Redactor
from kappaloop.core.units import JudgedUnit, Marks
from kappaloop.core.verdict import Verdict
from kappaloop.store.store import Store
from kappaloop.workflows.browse.drawing import drawing_of
from kappaloop.workflows.browse.judges import Opinion
from kappaloop.workflows.browse.run import ShownRun, redacted_run
from kappaloop.workflows.calibrate.assessment import Assessment
from kappaloop.workflows.calibrate.disagreements import ranked_disagreements
from kappaloop.workflows.saved_judge.rule import DecisionRule
from kappaloop.workflows.saved_judge.saved import SavedJudge
from kappaloop.workflows.swept import JudgedTraces

# Beyond so many characters, a few runs would make the report too large to send.
_LONGEST_RUN = 1_000_000
_TOO_LONG = "The run is too long for a report, so its steps are left out. `kappaloop view` has them."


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
    run: ShownRun
    judge_marked: str | None = None
    people_marked: str | None = None

    def drawing(self, anchor: str) -> Markup:
        marked = {"the judge": self.judge_marked, "people": self.people_marked}
        lines = [*(f"Marked wrong by {who}: {what}" for who, what in marked.items() if what), *self.run.notes]
        extra = Markup().join(Markup("<small>{}</small>").format(line) for line in lines)
        return drawing_of(self.run, anchor=anchor, extra=extra, folds_start=True)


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
    judge = judged.judge or next(each for each in store.judges()[::-1] if each.name == judged.name)
    rubric = judge.rubric
    deciding = SavedJudge(DecisionRule((judge,), threshold, judged.panel.panel if judged.panel else None))
    ids = [verdict.trace_id for verdict in judged.verdicts]
    agreed = [consensus(labels[each], rubric) if each in labels and each in among else None for each in ids]
    observations = replace(judged.observations, human=np.array([each and each.passed for each in agreed], dtype=float))
    if observations.grades:
        levels = np.array([each and each.level for each in agreed], dtype=float)
        observations = replace(observations, grades=replace(observations.grades, human=levels))
    ranked = ranked_disagreements(observations, threshold, among=~np.isnan(observations.human))
    traces = JudgedTraces(store)

    def disagreement_on(verdict: Verdict, people: Consensus | None) -> Disagreement:
        trace = traces.get(verdict.trace_id)
        assert trace is not None and verdict.score is not None and people is not None  # noqa: PT018
        score = verdict.score
        verdict = replace(verdict, passed=score >= threshold)
        if judged.panel:  # Its score is no one member's, and so neither are its marks.
            verdict = replace(verdict, calls=(), steps=(), decisive_step=None)
        run = redacted_run(trace, [Opinion(deciding, verdict)], labels[trace.id], redact)
        # A report is passed around, so it holds no more of a run than judges and annotators see.
        run = replace(run, facts={name: run.facts[name] for name in rubric.metadata if name in run.facts})
        if trace.length > _LONGEST_RUN:
            run = replace(run, trace=replace(run.trace, steps=()), notes=[_TOO_LONG])
        return Disagreement(
            trace_id=trace.id,
            score=score,
            judge_passed=score >= threshold,
            reason=run.opinions[0].verdict.reason,
            answers=[Passage(label.annotator, said(label, Redactor([])).strip()) for label in run.labels],
            run=run,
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
