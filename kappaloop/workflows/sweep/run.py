"""Judging a stream of traces with every judge, order and repeat."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from kappaloop.core.judge import Judge
from kappaloop.core.progress import OnProgress
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict
from kappaloop.files.spool import Spool, batches
from kappaloop.judges.bundles import Bundle, bundled
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.sweep.judging import CallOptions, Keeper, lacking
from kappaloop.workflows.sweep.result import SweepResult
from kappaloop.workflows.sweep.survey import TRACES_AT_ONCE, Questions, Survey, survey
from kappaloop.workflows.workspace import Workspace


def sweep(
    workspace: Workspace,
    traces: Iterable[Trace],
    judges: Sequence[Judge],
    *,
    swap: bool = False,
    repeats: int = 1,
    api_base: str | None = None,
    concurrency: int | None = None,
    replace_traces: bool = False,
    on_progress: OnProgress = lambda done, total, usage: None,
) -> SweepResult:
    """A sweep small enough that its result can hold every verdict."""
    call_options, verdicts = (
        CallOptions(api_base=api_base, concurrency=concurrency, on_progress=on_progress),
        list[Verdict](),
    )
    questions = Questions(judges, swap, repeats)
    result = stream_sweep(
        workspace, traces, questions, call_options, replace_traces=replace_traces, sink=verdicts.extend
    )
    return replace(result, verdicts=verdicts)


def stream_sweep(
    workspace: Workspace,
    traces: Iterable[Trace],
    questions: Questions,
    call_options: CallOptions,
    *,
    replace_traces: bool = False,
    sink: Callable[[Iterable[Verdict]], None] | None = None,
) -> SweepResult:
    """Obtain every verdict that the store lacks. Stored errors are tried again. `sink` gets all at the end."""
    runner, concurrency = call_options.runner(workspace), call_options.concurrency or workspace.config.concurrency
    with survey(workspace, traces, questions, replace_traces=replace_traces) as found:
        runner.check(found.examples.values())
        with open_store(workspace.store_path, create=True) as store:
            store.put_trace_rows(found.rows)
            keeper = Keeper(store, questions.judges, call_options.on_progress, total=found.to_obtain)
            try:
                work = _work(store, found.unfinished, questions, concurrency)
                stopped = keeper.run(runner, work, concurrency=concurrency)
            finally:
                store.release_claims(questions.name)
            if sink:
                sink(_stored_verdicts(store, found, questions))
            return SweepResult.of(
                _stored_verdicts(store, found, questions),
                traces=found.traces,
                traces_with_plan=found.traces_with_plan,
                wanted=found.traces * len(questions.askings),
                settled_now=keeper.settled,
                usage=keeper.usage,
                stopped=stopped,
            )


def _work(store: Store, traces: Iterable[Trace], questions: Questions, concurrency: int) -> Iterator[Bundle]:
    """Trace by trace, so that requests with a common start go out together.

    Traces that another sweep has claimed are left to the end, by when it has usually judged them. What it has
    not is then asked for regardless, so the claims of a killed sweep hold nothing up.
    """
    at_once = max(1, concurrency // len(questions.askings))
    with Spool[Trace]() as left:
        for batch in batches(traces, at_once):
            claimed = store.claim(questions.name, [trace.hash for trace in batch])
            for trace in batch:
                if trace.hash not in claimed:
                    left.append(trace)
            yield from bundled(lacking(store, questions.jobs(trace for trace in batch if trace.hash in claimed)))
        for batch in batches(left, at_once):
            yield from bundled(lacking(store, questions.jobs(batch)))


def _stored_verdicts(store: Store, found: Survey, questions: Questions) -> Iterator[Verdict]:
    """In the order of the input. Traces of equal content share a verdict, and each keeps its own id."""
    for rows in batches((row.entry for row in found.rows), TRACES_AT_ONCE):
        keys = [(row, key) for row in rows for key in questions.keys(row.hash)]
        stored = store.find_verdicts([key for _, key in keys])
        for row, key in keys:
            if verdict := stored.get(key):
                is_own = (verdict.trace_id, verdict.group) == (row.id, row.group)
                yield verdict if is_own else replace(verdict, trace_id=row.id, group=row.group)
