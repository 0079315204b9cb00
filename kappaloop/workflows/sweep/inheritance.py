"""Reusing a verdict of a plainer version of a judge, on a trace about which both send the same request."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from kappaloop.core.judge import Judge
from kappaloop.core.verdict import Verdict, VerdictKey
from kappaloop.core.verdict_notes import lacks_its_effort
from kappaloop.judges.job import Job
from kappaloop.store.store import Store


def inherited(store: Store | None, jobs: Sequence[Job]) -> dict[VerdictKey, Verdict]:
    """The verdicts that these jobs can take over, each under its job's key.

    A finder of plans plays no part where the trace has one. Prompt format 1 differs from today's only on long runs,
    and for models that think.
    """
    heirs = {
        job.key._replace(fingerprint=plainer.fingerprint): (job, plainer)
        for job in (jobs if store else ())
        for plainer in _plainer(job.judge, needs_finder=job.trace.plan is None)
    }
    verdicts = {}
    for key, verdict in store.find_verdicts(heirs).items() if store and heirs else ():
        job, plainer = heirs[key]
        if verdict.status == "scored" and (plainer.prompt_format > 1 or _was_asked_as_today(job, verdict)):
            source = job.verdict("scored").plan_source
            verdicts[job.key] = replace(verdict, fingerprint=job.key.fingerprint, plan_source=source)
    return verdicts


@lru_cache(maxsize=256)
def _plainer(judge: Judge, *, needs_finder: bool) -> list[Judge]:
    if judge.plan_finder and needs_finder:
        return []
    plain = judge.changed(plan_finder=None)
    judges = [plain.changed(prompt_format=1, model_defaults=()), plain]
    return [each for each in judges if each.fingerprint != judge.fingerprint]


def _was_asked_as_today(job: Job, verdict: Verdict) -> bool:
    from kappaloop.judges.model_facts import facts_of
    from kappaloop.judges.parameters import for_model

    judge = job.judge
    if verdict.was_shortened or lacks_its_effort(verdict.notes) or isinstance(job.parts()[0], range):
        return False
    settings = judge.settings.model_dump(exclude_none=True)
    facts = facts_of(judge.model)
    # Ollama may have cut the prompt without a word.
    return (
        not facts.provider.startswith("ollama")
        and for_model(settings, facts, defaults=judge.model_defaults) == settings
    )
