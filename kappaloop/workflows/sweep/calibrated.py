"""A sweep with calibrated judges, whose verdicts also say pass or fail."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict, VerdictKey
from kappaloop.files.spool import Spool, batches
from kappaloop.judges.bundles import Bundle, bundled
from kappaloop.judges.plan_search import searches_for
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.saved_judge.rule import DecisionRule
from kappaloop.workflows.sweep.judging import Judging
from kappaloop.workflows.sweep.questions import Questions
from kappaloop.workflows.sweep.result import Sink, SweepResult
from kappaloop.workflows.sweep.survey import TRACES_AT_ONCE, survey
from kappaloop.workflows.workspace import Workspace


def calibrated_sweep(
    workspace: Workspace,
    traces: Iterable[Trace],
    questions: Questions,
    judging: Judging,
    *,
    replace_traces: bool,
    sink: Sink | None,
) -> SweepResult:
    """Obtain each calibrated judge's decision on each trace.

    A version of the judge that was swept since the calibration stays the current one.
    """
    rules = questions.rules
    with (
        Spool[Trace]() as all_traces,
        survey(workspace, _copied_to(all_traces, traces), questions, replace_traces=replace_traces) as found,
    ):
        judging.runner.check(found.examples.values())
        with open_store(workspace.store_path, create=True) as store:
            end = found.begin(workspace, store, judging)
            known = {(judge.name, judge.variant) for judge in store.current_judges()}
            reused = sum(each.status != "error" for each in _decisions(store, all_traces, rules))
            if not end.stopped:
                end = judging.run(
                    store,
                    _bundles_of_stage(store, found.unfinished, rules, is_first=True),
                    _bundles_of_stage(store, found.unfinished, rules, is_first=False),
                    total=found.to_obtain,
                    make_current=[judge for judge in questions.judges if (judge.name, judge.variant) not in known],
                )
            if sink:
                sink(_decisions(store, all_traces, rules))
            result = SweepResult.of(
                _decisions(store, all_traces, rules),
                input=found.input,
                wanted=found.input.traces * len(rules),
                settled_now=0,
                usage=judging.usage,
                stopped=end.stopped,
            )
            return replace(result, reused=reused)


def _copied_to(copies: Spool[Trace], traces: Iterable[Trace]) -> Iterator[Trace]:
    for trace in traces:
        copies.append(trace)
        yield trace


def _stored(store: Store, batch: Sequence[Trace], rules: Sequence[DecisionRule]) -> dict[VerdictKey, Verdict]:
    return store.find_verdicts(key for trace in batch for each in rules for key in each.keys(trace).values())


def _bundles_of_stage(
    store: Store, traces: Iterable[Trace], rules: Sequence[DecisionRule], *, is_first: bool
) -> Iterator[Bundle]:
    """Yield the work of a panel's first stage, or of its later one. A stored error is tried again in its own stage."""
    early = {(judge.fingerprint, order, repeat) for judge, order, repeat in Questions.of_rules(rules, stages=1).askings}
    for batch in batches(traces, TRACES_AT_ONCE):
        kept = {
            key: each
            for key, each in _stored(store, batch, rules).items()
            if each.status != "error" or ((key.fingerprint, key.order, key.repeat) in early) != is_first
        }
        searches = searches_for(Questions.of_rules(rules).jobs(batch))
        kept |= store.find_verdicts(search.key for search in searches)
        jobs = {job.key: job for trace in batch for rule in rules for job in rule.wanted(trace, kept)}
        yield from bundled(
            [job for job in jobs.values() if ((job.judge.fingerprint, job.order, job.repeat) in early) == is_first]
        )


def _decisions(store: Store, traces: Iterable[Trace], rules: Sequence[DecisionRule]) -> Iterator[Verdict]:
    for batch in batches(traces, TRACES_AT_ONCE):
        stored = _stored(store, batch, rules)
        for trace in batch:
            for verdict in filter(None, (rule.decide(trace, stored, trace) for rule in rules)):
                yield replace(verdict, trace_id=trace.id, group=trace.group, agent_version=trace.agent_version)
