"""Reading all of a sweep's traces before anything is spent or written, without holding them in memory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby

from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Order
from kappaloop.files.spool import Spool, batches
from kappaloop.judges.job import Job
from kappaloop.store.store import TraceRow, open_store_if_any
from kappaloop.workflows.sweep.judging import lacking, refuse_reused_ids
from kappaloop.workflows.sweep.questions import Questions
from kappaloop.workflows.workspace import Workspace

TRACES_AT_ONCE = 64


@dataclass
class Survey:
    """What a first reading of the traces found.

    `rows` has every trace, ready for the store. `unfinished` has the traces that lack a verdict, each content once,
    and `to_obtain` counts those verdicts. `examples` has one job for each judge and order that needs a model, so
    that a bad key or template shows before any call. `lost_groups` counts the traces that are stored with a group,
    and now have none.
    """

    rows: Spool[TraceRow]
    unfinished: Spool[Trace]
    traces: int = 0
    traces_with_plan: int = 0
    to_obtain: int = 0
    lost_groups: int = 0
    examples: dict[tuple[str, Order], Job] = field(default_factory=dict)


@contextmanager
def survey(
    workspace: Workspace, traces: Iterable[Trace], questions: Questions, *, replace_traces: bool
) -> Iterator[Survey]:
    """Read all the traces into temporary files, which last until the block ends."""
    with Spool[TraceRow]() as rows, Spool[Trace]() as unfinished:
        found = Survey(rows, unfinished)
        queued_hashes = set[str]()
        with open_store_if_any(workspace.store_path) as store:
            for batch in batches(traces, TRACES_AT_ONCE):
                if not replace_traces:
                    refuse_reused_ids(store, batch)
                if store:
                    found.lost_groups += store.count_grouped([trace.id for trace in batch if trace.group is None])
                fresh: dict[str, Trace] = {}
                for trace in batch:
                    rows.append(TraceRow.of(trace))
                    found.traces += 1
                    found.traces_with_plan += trace.plan is not None
                    if trace.hash not in queued_hashes:
                        fresh.setdefault(trace.hash, trace)
                pending = lacking(store, questions.jobs(fresh.values()))
                for trace_hash, jobs in groupby(pending, key=lambda job: job.trace.hash):
                    queued_hashes.add(trace_hash)
                    _add_work(found, fresh[trace_hash], list(jobs))
        queued_hashes.clear()
        yield found


def _add_work(found: Survey, trace: Trace, jobs: Sequence[Job]) -> None:
    found.unfinished.append(trace)
    found.to_obtain += len(jobs)
    for job in jobs:
        if (kind := (job.judge.fingerprint, job.order)) not in found.examples and not job.why_not_applicable:
            found.examples[kind] = job
