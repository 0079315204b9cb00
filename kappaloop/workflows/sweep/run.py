"""Judging a stream of traces with every judge, order and repeat."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict
from kappaloop.files.spool import Spool, batches
from kappaloop.judges.bundles import Bundle, bundled
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.sweep.judging import CallOptions, Judging, lacking, with_stored_plans
from kappaloop.workflows.sweep.questions import Questions
from kappaloop.workflows.sweep.result import Sink, SweepResult
from kappaloop.workflows.sweep.survey import TRACES_AT_ONCE, Survey, survey
from kappaloop.workflows.workspace import Workspace


def sweep(
    workspace: Workspace,
    traces: Iterable[Trace],
    questions: Questions,
    call_options: CallOptions,
    *,
    replace_traces: bool = False,
    sink: Sink | None = None,
) -> SweepResult:
    """Obtain every verdict that the store lacks. Stored errors are tried again.

    At the end, `sink` is handed all the verdicts on these traces, old and new, in the order of the input.
    """
    judging = Judging(workspace, call_options, questions.judges)
    if questions.rules:
        from kappaloop.workflows.sweep.calibrated import calibrated_sweep

        return calibrated_sweep(workspace, traces, questions, judging, replace_traces=replace_traces, sink=sink)
    with survey(workspace, traces, questions, replace_traces=replace_traces) as found:
        judging.runner.check(found.examples.values())
        with open_store(workspace.store_path, create=True) as store:
            end = found.begin(workspace, store, judging)
            try:
                if not end.stopped:
                    bundles = _bundles_to_ask(store, found.unfinished, questions, judging.concurrency)
                    end = judging.run(store, bundles, total=found.to_obtain, make_current=questions.judges)
            finally:
                store.release_claims(questions.name)
            if sink:
                sink(_stored_verdicts(store, found, questions))
            return SweepResult.of(
                _stored_verdicts(store, found, questions),
                input=found.input,
                wanted=found.input.traces * len(questions.askings),
                settled_now=end.settled,
                usage=judging.usage,
                stopped=end.stopped,
            )


def _bundles_to_ask(store: Store, traces: Iterable[Trace], questions: Questions, concurrency: int) -> Iterator[Bundle]:
    """Yield the missing work trace by trace, so that requests with a common start go out together and are cached.

    Traces that another sweep has claimed are left to the end. By then it has usually judged them. If not, they are
    asked about anyway, so the claims of a killed sweep hold nothing up.
    """

    def to_ask(traces: Iterable[Trace]) -> Iterator[Bundle]:
        return bundled(with_stored_plans(store, lacking(store, questions.jobs(traces))))

    at_once = max(1, concurrency // len(questions.askings))
    with Spool[Trace]() as left:
        for batch in batches(traces, at_once):
            claimed = store.claim(questions.name, [trace.hash for trace in batch])
            for trace in batch:
                if trace.hash not in claimed:
                    left.append(trace)
            yield from to_ask(trace for trace in batch if trace.hash in claimed)
        for batch in batches(left, at_once):
            yield from to_ask(batch)


def _stored_verdicts(store: Store, found: Survey, questions: Questions) -> Iterator[Verdict]:
    """Yield the verdicts in the order of the input. Equal traces share a verdict, but each keeps its own id."""
    for rows in batches((row.entry for row in found.rows), TRACES_AT_ONCE):
        keys = [(row, key) for row in rows for key in questions.keys(row.hash)]
        stored = store.find_verdicts([key for _, key in keys])
        for row, key in keys:
            if verdict := stored.get(key):
                is_own = (verdict.trace_id, verdict.group) == (row.id, row.group)
                yield verdict if is_own else replace(verdict, trace_id=row.id, group=row.group)
