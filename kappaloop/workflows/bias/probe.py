"""Testing judges on altered copies of the user's own traces."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from kappaloop.core.digest import digest
from kappaloop.core.judge import Judge
from kappaloop.core.probe import Absence, Fault, ProbeName, ProbeTrials, Trial
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Usage, Verdict, VerdictKey
from kappaloop.core.verdict_notes import shortened_note
from kappaloop.files.spool import batches
from kappaloop.judges import alterations
from kappaloop.judges.altered_job import AlteredJob
from kappaloop.judges.job import Job
from kappaloop.store.store import open_store, open_store_if_any
from kappaloop.workflows.bias.capped import CappedJudging
from kappaloop.workflows.bias.estimate import Estimator
from kappaloop.workflows.bias.selection import JudgesAndTraces
from kappaloop.workflows.calibrate.assessment import Assessment
from kappaloop.workflows.calibrate.options import AuditOptions
from kappaloop.workflows.calibrate.run import assess_judges
from kappaloop.workflows.sweep.costs import DryRun
from kappaloop.workflows.sweep.judging import CallOptions
from kappaloop.workflows.sweep.replacing import refuse_reused_ids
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
    """The result of `kappaloop probe`. `traces` counts the traces probed, and `errors` holds the failed verdicts.

    `stopped` says why the cap on cost ended it, if it did.
    """

    assessments: list[Assessment]
    traces: int
    errors: list[Verdict]
    usage: Usage
    notes: list[str]
    stopped: str | None = None

    def as_json(self) -> dict[str, Any]:
        keys = ("name", "model", "probes", "self_preference", "findings")
        judges = [{key: whole[key] for key in keys} for whole in map(Assessment.as_json, self.assessments)]
        return {
            "judges": judges,
            "traces": self.traces,
            **asdict(self.usage),
            "notes": self.notes,
            "stopped": self.stopped,
        }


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
    capped = CappedJudging(workspace, call_options, selection.judges)
    first_jobs, traces = _choose(selection, capped.with_plans, limit=limit, seed=seed)
    first_verdicts = capped.obtain(first_jobs, traces=traces, make_current=selection.unswept)

    plans = {judge: defaultdict[ProbeName, dict[str, _Plan | Absence]](dict) for judge in selection.judges}
    for job in first_jobs:
        if verdict := first_verdicts.get(job.key):
            for name, plan in _plans(job, verdict, faults):
                plans[job.judge][name][job.trace.hash] = plan
    every_plan = (plan for by_probe in plans.values() for by_trace in by_probe.values() for plan in by_trace.values())
    verdicts = first_verdicts | capped.obtain(_jobs_of(every_plan))

    with open_store(workspace.store_path) as store:
        for judge, plans_by_probe in plans.items():
            # Earlier trials stay, or a small run would erase what a large one found.
            earlier = {stored.name: stored.by_trace for stored in store.probes(judge)}
            probes = []
            for name, by_trace in plans_by_probe.items():
                trials = dict(earlier.get(name, {}))
                for trace_hash, plan in by_trace.items():
                    if trial := _trial(name, plan, verdicts):
                        trials[trace_hash] = trial
                if trials:
                    probes.append(ProbeTrials(name=name, span=_span(judge), by_trace=trials))
            store.put_probes(judge, probes)
        assessments = assess_judges(workspace, store, selection.judges, AuditOptions.in_project(workspace, seed=seed))
    errors = [verdict for verdict in verdicts.values() if verdict.status == "error"]
    return Probed(assessments, len(traces), errors, capped.judging.usage, selection.notes, capped.stopped)


def estimate_probe(
    workspace: Workspace,
    selection: JudgesAndTraces,
    call_options: CallOptions,
    *,
    limit: int,
    faults: Sequence[Fault] = (),
    seed: int = 0,
) -> DryRun:
    """Estimate what `probe` would cost, if each first score that is not yet known left room for every trial."""
    with open_store_if_any(workspace.store_path) as store:
        estimator = Estimator(workspace, store, call_options, selection.judges)
        first_jobs, traces = _choose(selection, estimator.with_plans, limit=limit, seed=seed)
        refuse_reused_ids(store, traces)
        known = estimator.add(first_jobs)
        for done, job in enumerate(first_jobs, start=1):
            verdict = known.get(job.key) or _middling_verdict(job)
            estimator.add(_jobs_of(plan for _, plan in _plans(job, verdict, faults)))
            call_options.on_progress(done, len(first_jobs), Usage())
    return estimator.result(traces=len(traces))


def _choose(
    selection: JudgesAndTraces, with_plans: Callable[[list[Job]], list[Job] | None], *, limit: int, seed: int
) -> tuple[list[Job], list[Trace]]:
    """Return each judge's first asking on up to `limit` traces, and those traces as they were read."""
    shelf = selection.traces
    # Unlike a shuffle, sorting by hash keeps the traces' order when more are added, so stored verdicts are reused.
    shuffled = sorted(range(len(shelf)), key=lambda position: digest([seed, shelf.hashes[position]]))
    positions = {shelf.hashes[position]: position for position in shuffled}
    first_jobs: list[Job] = []
    for judge in selection.judges:
        applicable: list[Job] = []
        # In batches, so that no more traces are read, nor plans searched for, than it takes.
        for batch in batches(positions.values(), limit):
            jobs = with_plans([Job(judge, shelf[position]) for position in batch])
            applicable += [job for job in jobs or () if job.needs_model]
            if jobs is None or len(applicable) >= limit:
                break
        first_jobs += applicable[:limit]
    chosen = dict.fromkeys(positions[job.trace.hash] for job in first_jobs)
    return first_jobs, [shelf[position] for position in chosen]


def _jobs_of(plans: Iterable[_Plan | Absence]) -> list[Job]:
    jobs = {job.key: job for plan in plans if isinstance(plan, _Plan) for job in (plan.control, plan.altered)}
    return sorted(jobs.values(), key=lambda job: job.trace.id)


def _middling_verdict(job: Job) -> Verdict:
    """Stands in for a first verdict in a dry run."""
    shown = job.redacted().transcript(job.judge.settings.max_trace_chars)
    notes = (shortened_note(shown.shortened_from, shown.length),) if shown.shortened_from else ()
    return job.verdict("scored", score=job.judge.rubric.scale[0] + _span(job.judge) / 2, notes=notes)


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


def _trial(name: ProbeName, plan: _Plan | Absence, verdicts: Mapping[VerdictKey, Verdict]) -> Trial | Absence | None:
    """Return None for a trial that the cap on cost left unfinished."""
    if not isinstance(plan, _Plan):
        return plan
    control = verdicts.get(plan.control.key)
    altered = verdicts.get(plan.altered.key)
    if control is None or altered is None:
        return None
    if control.score is None or altered.score is None:
        return "errors" if "error" in (control.status, altered.status) else "not_applicable"
    if name != "noise" and (control.was_shortened or altered.was_shortened):
        return "shortened"
    return Trial(group=plan.control.trace.group, control=control.score, altered=altered.score, aim=plan.aim)


def _span(judge: Judge) -> float:
    return judge.rubric.scale[-1] - judge.rubric.scale[0]
