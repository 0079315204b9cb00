"""A sweep with the judges in calibration files, which ends in their decisions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict, VerdictKey
from kappaloop.files.spool import Spool, batches
from kappaloop.judges.bundles import Bundle, bundled
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.saved_judge.rule import DecisionRule
from kappaloop.workflows.sweep.judging import CallOptions, Keeper
from kappaloop.workflows.sweep.result import SweepResult
from kappaloop.workflows.sweep.survey import TRACES_AT_ONCE, Questions, survey
from kappaloop.workflows.workspace import Workspace


def questions_of(rules: Sequence[DecisionRule], stages: int | None = None) -> Questions:
    askings = tuple(dict.fromkeys(each for rule in rules for each in rule.askings(stages).values()))
    return Questions(list(dict.fromkeys(judge for judge, _, _ in askings)), only=askings)


def calibrated_sweep(
    workspace: Workspace,
    traces: Iterable[Trace],
    rules: Sequence[DecisionRule],
    call_options: CallOptions,
    *,
    replace_traces: bool = False,
    sink: Callable[[Iterable[Verdict]], None] | None = None,
) -> SweepResult:
    """It does not displace a version that was swept since the calibration."""
    runner, concurrency = call_options.runner(workspace), call_options.concurrency or workspace.config.concurrency
    with (
        Spool[Trace]() as held,
        survey(workspace, _held(traces, held), questions_of(rules), replace_traces=replace_traces) as found,
    ):
        runner.check(found.examples.values())
        with open_store(workspace.store_path, create=True) as store:
            store.put_trace_rows(found.rows)
            known = {(judge.name, judge.variant) for judge in store.current_judges()}
            new = [judge for judge in questions_of(rules).judges if (judge.name, judge.variant) not in known]
            reused = sum(each.status != "error" for each in _decisions(store, held, rules))
            keeper = Keeper(store, new, call_options.on_progress, total=found.to_obtain)
            first, later = (_work(store, found.unfinished, rules, is_first=each) for each in (True, False))
            stopped = keeper.run(runner, first, concurrency=concurrency) or keeper.run(
                runner, later, concurrency=concurrency
            )
            if sink:
                sink(_decisions(store, held, rules))
            counts = {
                "traces": found.traces,
                "traces_with_plan": found.traces_with_plan,
                "wanted": found.traces * len(rules),
            }
            result = SweepResult.of(
                _decisions(store, held, rules), settled_now=0, usage=keeper.usage, stopped=stopped, **counts
            )
            return replace(result, reused=reused)


def _held(traces: Iterable[Trace], held: Spool[Trace]) -> Iterator[Trace]:
    for trace in traces:
        held.append(trace)
        yield trace


def _stored(store: Store, batch: Sequence[Trace], rules: Sequence[DecisionRule]) -> dict[VerdictKey, Verdict]:
    return store.find_verdicts(key for trace in batch for each in rules for key in each.keys(trace.hash).values())


def _work(store: Store, traces: Iterable[Trace], rules: Sequence[DecisionRule], *, is_first: bool) -> Iterator[Bundle]:
    """A stored error is tried again, in its own stage alone."""
    early = {(judge.fingerprint, order, repeat) for judge, order, repeat in questions_of(rules, 1).askings}
    for batch in batches(traces, TRACES_AT_ONCE):
        kept = {
            key: each
            for key, each in _stored(store, batch, rules).items()
            if each.status != "error" or ((key.fingerprint, key.order, key.repeat) in early) != is_first
        }
        jobs = {job.key: job for trace in batch for rule in rules for job in rule.wanted(trace, kept)}
        yield from bundled(
            [job for job in jobs.values() if ((job.judge.fingerprint, job.order, job.repeat) in early) == is_first]
        )


def _decisions(store: Store, traces: Iterable[Trace], rules: Sequence[DecisionRule]) -> Iterator[Verdict]:
    for batch in batches(traces, TRACES_AT_ONCE):
        stored = _stored(store, batch, rules)
        for trace in batch:
            for verdict in filter(None, (rule.decide(trace.hash, stored, trace) for rule in rules)):
                yield replace(verdict, trace_id=trace.id, group=trace.group)
