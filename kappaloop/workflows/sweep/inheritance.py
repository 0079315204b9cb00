"""Reusing a verdict of a plainer version of a judge, on a trace about which both send the same request."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from kappaloop.core.judge import Judge
from kappaloop.core.rubric import Rubric
from kappaloop.core.verdict import Usage, Verdict, VerdictKey
from kappaloop.judges.job import Job
from kappaloop.store.store import Store


def inherited(store: Store | None, jobs: Sequence[Job]) -> dict[VerdictKey, Verdict]:
    """The verdicts that these jobs can take over, each under its job's key.

    A finder of plans plays no part where the trace has one, and nor does seeing revisions where it has none.
    """
    heirs = {
        job.key._replace(fingerprint=fingerprint): job
        for job in jobs
        if job.trace.plan
        for fingerprint in _plainer(job.judge, has_revisions=bool(job.trace.revisions))
    }
    verdicts = {}
    for key, verdict in store.find_verdicts(heirs).items() if store and heirs else ():
        # Shortening once cut plans too.
        if verdict.status == "scored" and not verdict.was_shortened:
            job = heirs[key]
            source = job.verdict("scored").plan_source
            verdicts[job.key] = replace(verdict, fingerprint=job.key.fingerprint, usage=Usage(), plan_source=source)
    return verdicts


@lru_cache(maxsize=256)
def _plainer(judge: Judge, *, has_revisions: bool) -> set[str]:
    judges = [judge, judge.changed(plan_finder=None)]
    if not has_revisions:
        fused = [each.model_copy(update={"rubric": _without_revisions(each.rubric)}) for each in judge.fused]
        judges.append(judge.changed(plan_finder=None, rubric=_without_revisions(judge.rubric), fused=fused))
    return {each.fingerprint for each in judges} - {judge.fingerprint}


def _without_revisions(rubric: Rubric) -> Rubric:
    return rubric.model_copy(update={"sees": tuple(part for part in rubric.sees if part != "revisions")})
