"""One run as HTML. The viewer and the report both draw it from here."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from kappaloop.annotation.reading import brief_parts, readable, readable_arguments, tools_of
from kappaloop.core.trace import Step, ToolCall
from kappaloop.core.units import CALLS, STEPS
from kappaloop.display.html import templates_of
from kappaloop.workflows.browse.judges import GRAVEST_FIRST, Opinion, fails_when
from kappaloop.workflows.browse.leads import Difference, Rules, differences
from kappaloop.workflows.browse.run import Mark, ShownRun
from kappaloop.workflows.saved_judge.saved import SavedJudge

_TEMPLATES = templates_of(__package__)
STYLE = Markup(_TEMPLATES.get_template("run.css").render())


class DrawnCall(NamedTuple):
    """`approvals` has each judge that found the call right, with its reason."""

    number: int
    call: ToolCall
    marks: Sequence[Mark]
    differences: Sequence[Difference]
    rules: Sequence[str]
    approvals: Sequence[tuple[SavedJudge, str]]


class DrawnStep(NamedTuple):
    number: int
    step: Step
    marks: Sequence[Mark]
    calls: Sequence[DrawnCall]

    @property
    def all_marks(self) -> list[Mark]:
        return [*self.marks, *(mark for call in self.calls for mark in call.marks)]

    @property
    def is_wrong(self) -> bool:
        return any(mark.kind != "cited" for mark in self.all_marks)


def drawing_of(
    run: ShownRun,
    *,
    anchor: str = "step",
    beside_verdict: dict[str, Markup] | None = None,
    extra: str = "",
    folds_start: bool = False,
) -> Markup:
    """The steps, with the verdicts beside them. `anchor` starts each step's id, and must be unique on its page.

    `beside_verdict` adds to a verdict, by its judge's fingerprint, and `extra` follows the labels.
    A page with no script cannot scroll to the step that it opens at, so it `folds_start`: the steps before that.
    """
    steps = list(_steps(run))
    opening = _opening(steps)
    drawing = _TEMPLATES.get_template("run.html").render(
        run=run,
        steps=steps,
        opening=opening,
        folded=opening - 1 if opening and folds_start else 0,
        anchor=anchor,
        opinions=sorted(run.opinions, key=lambda opinion: GRAVEST_FIRST.index(opinion.outcome)),
        rubrics={opinion.judge.name: opinion.judge.judge.rubric for opinion in run.opinions},
        brief=[part.passage for part in brief_parts(run.trace, run.procedures)],
        tools=tools_of(run.trace),
        beside_verdict=beside_verdict or {},
        extra=extra,
        **{each.__name__: each for each in (fails_when, readable, readable_arguments, score_text)},
    )
    return Markup(drawing)


def score_text(opinion: Opinion) -> str:
    """A score with its scale."""
    verdict = opinion.verdict
    rubric = opinion.judge.judge.rubric
    if verdict.score is None:
        return ""
    if opinion.judge.rule.panel:
        return f"Score {verdict.score:.3g} on a scale of 0 to 1"
    if marks := verdict.marks.answered:
        wrong = f"Wrong {rubric.unit}s: {len(verdict.marks.wrong)} of {len(marks)}"
        return f"{wrong}, for a score of {verdict.score:.3g} on a scale of 0 to 1"
    return f"Score {verdict.score:.3g} on a scale of {rubric.scale[0]} to {rubric.scale[-1]}"


def _steps(run: ShownRun) -> Iterator[DrawnStep]:
    rules = Rules([run.trace.instructions, *run.procedures.values()])
    # A reason about the whole run stands once among the steps: at the first that a failing judge cites.
    reasons = {
        (min(cited), each.judge.name, each.judge.rule.variant): each.verdict.reason
        for each in run.opinions
        if each.outcome == "fail" and (cited := each.steps_cited_in(run.trace)) and not each.verdict.marks.wrong
    }
    comments = {(label.judge, label.annotator): label.comment for label in run.labels}
    approvals = defaultdict[int, list[tuple[SavedJudge, str]]](list)
    for opinion in run.opinions:
        for each in opinion.verdict.calls:
            if each.correct and each.reason:
                approvals[each.call].append((opinion.judge, each.reason))

    def explained(marks: Sequence[Mark], step: int) -> list[Mark]:
        return [
            mark._replace(
                reason=mark.reason
                or reasons.get((step, mark.judge, mark.model or ""), "")
                or comments.pop((mark.judge, mark.annotator or ""), "")
            )
            for mark in marks
        ]

    for number, step, calls in run.trace.numbered_steps():
        drawn = []
        for index, call in calls:
            marks = explained(run.marks_on(CALLS, index), number)
            differs = differences(call, run.trace.reference or ())
            about = [*(mark.reason for mark in marks), *(each.argument for each in differs)]
            drawn.append(DrawnCall(index, call, marks, differs, rules.nearest(about), approvals[index]))
        yield DrawnStep(number, step, explained(run.marks_on(STEPS, number), number), drawn)


def _opening(steps: Sequence[DrawnStep]) -> int | None:
    """The first wrong step, or else the first that a failing judge cites, that is unlike the reference, or is cited."""
    wrong = [step for step in steps if step.is_wrong]
    explained = [step for step in steps if any(mark.reason for mark in step.marks)]
    unlike = [step for step in steps if any(call.differences for call in step.calls)]
    cited = [step for step in steps if step.marks]
    return next((step.number for step in (*wrong, *explained, *unlike, *cited)), None)
