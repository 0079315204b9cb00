"""Judging a stream of traces with every judge, order and repeat."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from kappaloop.core.errors import InputError
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Usage, Verdict, VerdictKey
from kappaloop.files.spool import Spool, batches
from kappaloop.judges.bundles import Bundle, bundled
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.sweep.judging import CallOptions, Judging, RunEnd, lacking, with_stored_plans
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
        found.warn_of_changes(call_options.on_warning)
        judging.runner.check(found.examples.values())
        with open_store(workspace.store_path, create=True) as store:
            end = found.begin(workspace, store, judging)
            try:
                if not end.stopped:
                    bundles = _bundles_to_ask(store, found.unfinished, questions, judging.concurrency)
                    end = judging.run(store, bundles, total=found.to_obtain, make_current=questions.judges)
            finally:
                store.release_claims(questions.name)
            return _result(store, found, questions, sink, end, judging.usage)


def refuse_mixed_modes(*, dry_run: bool, flex: bool, max_cost: float | None, requests: object, replies: object) -> None:
    flags = {"--requests": requests, "--replies": replies, "--dry-run": dry_run, "--flex": flex}
    given = [flag for flag, value in (flags | {"--max-cost": max_cost is not None}).items() if value]
    if (requests or replies) and len(given) > 1:
        raise InputError(f"{given[0]} and {given[1]} cannot go together. Give one of them.")


def take_replies(
    workspace: Workspace,
    traces: Iterable[Trace],
    questions: Questions,
    call_options: CallOptions,
    paths: Sequence[Path],
    *,
    replace_traces: bool = False,
    sink: Sink | None = None,
) -> SweepResult:
    """A sweep whose replies come from files. It calls no model, so what they lack stays unfinished."""
    from kappaloop.workflows.sweep.offline import ReplyFiles

    replies = ReplyFiles(paths)
    prices = {**workspace.config.prices, **call_options.prices}
    usage = Usage()
    settled = done = 0
    scored = set[str]()
    own = {judge.fingerprint for judge in questions.judges}
    with (
        survey(workspace, traces, questions, replace_traces=replace_traces) as found,
        open_store(workspace.store_path, create=True) as store,
    ):
        found.store_input(workspace, store)
        for verdicts in replies.verdicts(store, found, questions, prices):
            store.put_verdicts(verdicts)
            usage = sum((verdict.usage for verdict in verdicts), usage)
            settled += sum(verdict.status != "error" and verdict.fingerprint in own for verdict in verdicts)
            scored.update(verdict.fingerprint for verdict in verdicts if verdict.status == "scored")
            call_options.on_progress(done := done + len(verdicts), found.to_obtain + found.to_search, usage)
        # A file for other requests must not make a judge with no verdicts the current one, nor a calibrated one.
        known = {(judge.name, judge.variant) for judge in store.current_judges()} if questions.rules else set()
        store.put_judges(
            [each for each in questions.judges if each.fingerprint in scored and (each.name, each.variant) not in known]
        )
        result = _result(store, found, questions, sink, RunEnd(settled, None), replace(usage, model_calls=0))
        return replace(result, replies=replies.taken)


def _result(
    store: Store, found: Survey, questions: Questions, sink: Sink | None, end: RunEnd, usage: Usage
) -> SweepResult:
    """Hand the verdicts on the input to `sink`, and count them."""
    if sink:
        sink(_with_plain_answers(_stored_verdicts(store, found, questions), questions))
    return SweepResult.of(
        _stored_verdicts(store, found, questions),
        input=found.input,
        wanted=found.input.traces * len(questions.askings),
        settled_now=end.settled,
        usage=usage,
        stopped=end.stopped,
    )


def _bundles_to_ask(store: Store, traces: Iterable[Trace], questions: Questions, concurrency: int) -> Iterator[Bundle]:
    """Yield the missing work trace by trace, so that requests with a common start go out together and are cached.

    Traces that another sweep has claimed are left to the end. By then it has usually judged them. If not, they are
    asked about anyway, so the claims of a killed sweep hold nothing up.

    With a concurrency of C and V verdicts to a trace, two sweeps thus repeat at most 2 (C - 1) + max(C, V) calls, apart
    from retries and errors. Each can have C - 1 calls open beside a free slot, and the slower one can have just claimed
    traces that need max(C, V) more. The first verdict stands.
    """

    given = set[VerdictKey]()

    def to_ask(traces: Iterable[Trace]) -> Iterator[Bundle]:
        return bundled(with_stored_plans(store, lacking(store, questions.jobs(traces, given))))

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


def _with_plain_answers(verdicts: Iterable[Verdict], questions: Questions) -> Iterator[Verdict]:
    """Set `passed` where a judge answers pass or fail itself, and so needs no threshold."""
    pass_levels = {
        judge.fingerprint: judge.rubric.pass_level
        for judge in questions.judges
        if len(judge.rubric.scale) == 2 and not judge.settings.score_only
    }
    for verdict in verdicts:
        level = pass_levels.get(verdict.fingerprint)
        yield verdict if level is None or verdict.score is None else replace(verdict, passed=verdict.score >= level)


def _stored_verdicts(store: Store, found: Survey, questions: Questions) -> Iterator[Verdict]:
    """Yield the verdicts in the order of the input. Equal traces share a verdict, but each keeps its own id."""
    for rows in batches(found.listed, TRACES_AT_ONCE):
        keys = [(row, key) for row in rows for key in questions.keys(row.keyed)]
        stored = store.find_verdicts([key for _, key in keys])
        for row, key in keys:
            if verdict := stored.get(key):
                is_own = (verdict.trace_id, verdict.group) == (row.id, row.group)
                yield verdict if is_own else replace(verdict, trace_id=row.id, group=row.group)
