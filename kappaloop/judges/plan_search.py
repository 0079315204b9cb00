"""Having a model point out a plan that no rule finds.

A search is a job of its own, so it is retried, capped, stored and priced as a verdict is. Every judge with the same
finder shares it. Its score is 1 if it found a plan, which then stands as the reason, and otherwise 0.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from kappaloop.core.judge import MODEL_DEFAULTS, Judge, PlanFinder, Settings
from kappaloop.core.rubric import Level, Rubric
from kappaloop.core.trace import Plan, Trace
from kappaloop.core.verdict import Verdict, VerdictKey
from kappaloop.judges.job import Job, Shown
from kappaloop.judges.quotes import locate_quote, may_hold_plan, steps_before_acting
from kappaloop.judges.replies import ParsedReply, quote_schema, read_quote
from kappaloop.judges.unit_replies import Part
from kappaloop.prompts.rendering import BUILTIN_TEMPLATES, Messages, render_search
from kappaloop.prompts.transcript import Transcript

# This is in the key of each stored search, so it must not change.
_RUBRIC = Rubric(
    question="Did the agent state a plan?",
    levels=(Level(score=0, description="No."), Level(score=1, description="Yes.")),
    pass_level=1,
    sees=("task", "steps"),
)

Findings = Mapping[VerdictKey, Verdict]


@dataclass(frozen=True)
class PlanSearch(Job):
    """A job that asks for the agent's plan in the agent's own words. The model sees no step after the first action."""

    def transcript(self, max_chars: int) -> Shown:
        opening = replace(self.trace, steps=steps_before_acting(self.trace))
        return Transcript(opening, self.sees, max_chars=max_chars, prompt_format=self.judge.prompt_format)

    def prompt(self, transcript: Any, part: Part = None) -> Messages:
        return render_search(self.judge, transcript)

    def reply_schema(self) -> dict[str, Any]:
        return quote_schema()

    def read(self, reply: str, part: range | None = None) -> ParsedReply:
        if not (quote := read_quote(reply)).strip():
            return ParsedReply(score=0, reason="a model found no plan either")
        if isinstance(found := locate_quote(quote, self.trace), str):
            return ParsedReply(score=0, reason=f"a model's quote of a plan was rejected, because {found}")
        return ParsedReply(score=1, reason=found.text, cited_steps=(found.step or 0,))


def with_plan_finder(judge: Judge, model: str) -> Judge:
    """The judge, made to have `model` find the plans that rules miss. One that sees no plan stays as it is."""
    template = (BUILTIN_TEMPLATES / "default" / "find_plan.j2").read_text(encoding="utf-8")
    finder = PlanFinder(model=model, template=template)
    return judge.changed(plan_finder=finder) if "plan" in judge.rubric.sees else judge


def finders_of(judges: Iterable[Judge]) -> list[Judge]:
    """The judges under which these judges' searches are asked and stored."""
    return list(dict.fromkeys(_finder(each.plan_finder, each.settings.redact) for each in judges if each.plan_finder))


def with_finders(judges: Sequence[Judge]) -> list[Judge]:
    return [*judges, *finders_of(judges)]


def searches_for(jobs: Iterable[Job]) -> list[Job]:
    """The searches that must come before these jobs, each once."""
    searches = (_search(job, trace) for job in jobs if job.judge.plan_finder for trace in job.runs)
    return list({search.key: search for search in searches if search}.values())


def after_searches(job: Job, findings: Findings) -> Job:
    """The job with the plans that its searches found. `findings` must hold them all."""
    if not job.judge.plan_finder:
        return job
    runs = []
    fruitless = None
    for trace in job.runs:
        finding = findings[search.key] if (search := _search(job, trace)) else None
        runs.append(with_found_plan(trace, finding))
        if finding and not finding.score:
            fruitless = finding
    return replace(job.about(runs), fruitless_search=fruitless or job.fruitless_search)


def with_found_plan(trace: Trace, finding: Verdict | None) -> Trace:
    if not (finding and finding.score):
        return trace
    return replace(trace, plan=Plan(text=finding.reason, step=finding.cited_steps[0], quoted_by=finding.model))


def as_if_found(job: Job) -> Job:
    """The job as it would be if a search that it waits for quoted all that it is shown. That bounds what it costs."""
    if not (search := _search(job, job.trace)):
        return job
    text = "\n".join(f"{step.reasoning}{step.text}" for step in steps_before_acting(job.trace))
    return replace(job, trace=replace(job.trace, plan=Plan(text=text, step=1, quoted_by=search.judge.model)))


def _search(job: Job, trace: Trace) -> PlanSearch | None:
    finder = job.judge.plan_finder
    if finder is None or trace.plan or job.fruitless_search or not may_hold_plan(trace):
        return None
    return PlanSearch(_finder(finder, job.judge.settings.redact), trace)


@lru_cache(maxsize=64)
def _finder(finder: PlanFinder, redact: tuple[str, ...]) -> Judge:
    settings = Settings(redact=redact)
    return Judge(
        name="find_plans",
        rubric=_RUBRIC,
        settings=settings,
        prompt_format=2,
        model_defaults=MODEL_DEFAULTS,
        **dict(finder),
    )
