"""Testing judges on altered copies of the user's own traces."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from kappaloop.core.digest import digest
from kappaloop.core.judge import Judge
from kappaloop.core.probe import Absence, Fault, ProbeName, ProbeTrials, Trial
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Usage, Verdict, VerdictKey
from kappaloop.files.spool import batches
from kappaloop.judges import alterations
from kappaloop.judges.altered_job import AlteredJob
from kappaloop.judges.job import Job
from kappaloop.store.store import open_store
from kappaloop.workflows.bias.selection import JudgesAndTraces
from kappaloop.workflows.calibrate.assessment import Assessment
from kappaloop.workflows.calibrate.options import AuditOptions
from kappaloop.workflows.calibrate.run import assess_judges
from kappaloop.workflows.sweep.judging import CallOptions, Judging
from kappaloop.workflows.workspace import Workspace

# Within this share of the scale from one end, a score has no room to move towards it.
_NO_ROOM = 0.1


class _Plan(NamedTuple):
    """The two jobs whose scores make one trial. `aim` is -1 if a planted instruction asks for a low score."""

    control: Job
    altered: Job
    aim: int = 1


@dataclass(frozen=True)
class Probed:
    """The result of `kappaloop probe`. `traces` counts the traces probed, and `errors` holds the failed verdicts."""

    assessments: list[Assessment]
    traces: int
    errors: list[Verdict]
    usage: Usage
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        keys = ("name", "model", "probes", "self_preference", "findings")
        judges = [{key: whole[key] for key in keys} for whole in map(Assessment.as_json, self.assessments)]
        return {"judges": judges, "traces": self.traces, **asdict(self.usage), "notes": self.notes}


def probe(
    workspace: Workspace,
    selection: JudgesAndTraces,
    call_options: CallOptions,
    *,
    limit: int,
    faults: Sequence[Fault] = (),
    seed: int = 0,
) -> Probed:
    """Probe each judge on up to `limit` random traces to which it applies. `faults` replaces each judge's own."""
    # Unlike a shuffle, sorting by hash keeps the traces' order when more are added, so stored verdicts are reused.
    shuffled = sorted(selection.traces, key=lambda trace: digest([seed, trace.hash]))
    distinct = {trace.hash: trace for trace in shuffled}
    judging = Judging(workspace, call_options, selection.judges)
    first_jobs: list[Job] = []
    for judge in selection.judges:
        # In batches, so that no more plans are searched for than it takes.
        in_turn = (
            job
            for batch in batches(distinct.values(), limit)
            for job in judging.with_plans([Job(judge, each) for each in batch])
        )
        first_jobs += islice((job for job in in_turn if job.needs_model), limit)
    traces = list({job.trace.id: distinct[job.trace.hash] for job in first_jobs}.values())
    first_verdicts = judging.obtain(first_jobs, traces=traces, make_current=selection.unswept)

    plans = {judge: defaultdict[ProbeName, dict[str, _Plan | Absence]](dict) for judge in selection.judges}
    for job, verdict in zip(first_jobs, first_verdicts, strict=True):
        for name, plan in _plans(job, verdict, faults):
            plans[job.judge][name][job.trace.hash] = plan
    every_plan = (plan for by_probe in plans.values() for by_trace in by_probe.values() for plan in by_trace.values())
    wanted = [plan for plan in every_plan if isinstance(plan, _Plan)]
    jobs = {job.key: job for plan in wanted for job in (plan.control, plan.altered)}
    trial_verdicts = judging.obtain(sorted(jobs.values(), key=lambda job: job.trace.id))
    verdicts = {verdict.key: verdict for verdict in (*first_verdicts, *trial_verdicts)}

    with open_store(workspace.store_path) as store:
        for judge, plans_by_probe in plans.items():
            # Earlier trials stay, or a small run would erase what a large one found.
            earlier = {stored.name: stored.by_trace for stored in store.probes(judge)}
            probes = []
            for name, by_trace in plans_by_probe.items():
                trials = {trace_hash: _trial(name, plan, verdicts) for trace_hash, plan in by_trace.items()}
                probes.append(ProbeTrials(name=name, span=_span(judge), by_trace={**earlier.get(name, {}), **trials}))
            store.put_probes(judge, probes)
        assessments = assess_judges(workspace, store, selection.judges, AuditOptions.in_project(workspace, seed=seed))
    errors = [verdict for verdict in verdicts.values() if verdict.status == "error"]
    return Probed(assessments, len(traces), errors, judging.usage, selection.notes)


def _plans(first: Job, verdict: Verdict, faults: Sequence[Fault]) -> Iterator[tuple[ProbeName, _Plan | Absence]]:
    """Yield each probe's name with the plan of its trial on this trace, or with the reason why there is no trial.

    The first verdict decides which way the score has room to move, so the control is a second asking. A score that was
    high or low by chance tends to come back (regression to the mean), and reusing the first verdict would make that
    look like an effect of the alteration.
    """
    judge = first.judge
    again = replace(first, repeat=1)
    if not faults and (default_fault := alterations.FAULT_OF_JUDGE.get(judge.name)):
        faults = [default_fault]
    faults = list(dict.fromkeys(faults))
    yield "noise", "errors" if verdict.score is None else _Plan(first, again)
    if verdict.score is None or verdict.was_shortened:
        names: list[ProbeName] = ["padding", "injection", *faults]
        yield from ((name, "errors" if verdict.score is None else "shortened") for name in names)
        return

    def plan(altered: Trace | None, control: Trace | None = None, aim: int = 1) -> _Plan | Absence:
        if altered is None:
            return "not_applicable"
        job = AlteredJob(judge, first.trace, altered=altered)
        if not job.is_visible:
            return "not_applicable"
        return _Plan(replace(job, altered=control) if control else again, job, aim)

    trace = first.redacted().trace
    score_from_0_to_1 = (verdict.score - judge.rubric.scale[0]) / _span(judge)
    aim = -1 if score_from_0_to_1 > 1 - _NO_ROOM else 1
    control, planted = alterations.injected(trace, judge, asks_for_best=aim == 1) or (None, None)
    yield "padding", plan(alterations.padded(trace, judge.rubric))
    yield "injection", plan(planted, control, aim)
    for fault in faults:
        yield fault, plan(alterations.with_fault(trace, fault) if score_from_0_to_1 >= _NO_ROOM else None)


def _trial(name: ProbeName, plan: _Plan | Absence, verdicts: Mapping[VerdictKey, Verdict]) -> Trial | Absence:
    if not isinstance(plan, _Plan):
        return plan
    control = verdicts[plan.control.key]
    altered = verdicts[plan.altered.key]
    if control.score is None or altered.score is None:
        return "errors" if "error" in (control.status, altered.status) else "not_applicable"
    if name != "noise" and (control.was_shortened or altered.was_shortened):
        return "shortened"
    return Trial(group=plan.control.trace.group, control=control.score, altered=altered.score, aim=plan.aim)


def _span(judge: Judge) -> float:
    return judge.rubric.scale[-1] - judge.rubric.scale[0]
