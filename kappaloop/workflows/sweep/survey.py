"""Reading all of a sweep's traces before anything is spent or written, without holding them in memory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, product

from kappaloop.core.digest import digest
from kappaloop.core.judge import Judge
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Order, VerdictKey
from kappaloop.files.spool import Spool, batches
from kappaloop.judges.job import Job
from kappaloop.store.store import TraceRow, open_store_if_any
from kappaloop.workflows.sweep.judging import lacking, refuse_reused_ids
from kappaloop.workflows.workspace import Workspace

TRACES_AT_ONCE = 64


@dataclass(frozen=True)
class Questions:
    """What a sweep asks of each trace: every order and repeat of each judge, or `only` these."""

    judges: Sequence[Judge]
    swap: bool = False
    repeats: int = 1
    only: Sequence[tuple[Judge, Order, int]] = ()

    @cached_property
    def askings(self) -> list[tuple[Judge, Order, int]]:
        orders: list[Order] = ["original", "swapped"] if self.swap else ["original"]
        return list(self.only or product(self.judges, orders, range(self.repeats)))

    @cached_property
    def name(self) -> str:
        """The same for every sweep that asks the same."""
        return digest(sorted(self.keys("")))

    def keys(self, trace_hash: str) -> list[VerdictKey]:
        return [VerdictKey(judge.fingerprint, trace_hash, order, repeat) for judge, order, repeat in self.askings]

    def jobs(self, traces: Iterable[Trace]) -> list[Job]:
        return [Job(judge, trace, order, repeat) for trace in traces for judge, order, repeat in self.askings]


@dataclass
class Survey:
    """`rows` has every trace, and `unfinished` one for each content that lacks some of the `to_obtain` verdicts.

    `examples` has a job of each kind that needs a model.
    """

    rows: Spool[TraceRow]
    unfinished: Spool[Trace]
    traces: int = 0
    traces_with_plan: int = 0
    to_obtain: int = 0
    examples: dict[tuple[str, Order], Job] = field(default_factory=dict)


@contextmanager
def survey(
    workspace: Workspace, traces: Iterable[Trace], questions: Questions, *, replace_traces: bool
) -> Iterator[Survey]:
    with Spool[TraceRow]() as rows, Spool[Trace]() as unfinished:
        found, seen = Survey(rows, unfinished), set[str]()
        with open_store_if_any(workspace.store_path) as store:
            for batch in batches(traces, TRACES_AT_ONCE):
                if not replace_traces:
                    refuse_reused_ids(store, batch)
                fresh: dict[str, Trace] = {}
                for trace in batch:
                    rows.append(TraceRow.of(trace))
                    found.traces += 1
                    found.traces_with_plan += trace.plan is not None
                    if trace.hash not in seen:
                        fresh.setdefault(trace.hash, trace)
                pending = lacking(store, questions.jobs(fresh.values()))
                for trace_hash, jobs in groupby(pending, key=lambda job: job.trace.hash):
                    seen.add(trace_hash)
                    _add_work(found, fresh[trace_hash], list(jobs))
        seen.clear()
        yield found


def _add_work(found: Survey, trace: Trace, jobs: Sequence[Job]) -> None:
    found.unfinished.append(trace)
    found.to_obtain += len(jobs)
    for job in jobs:
        if (kind := (job.judge.fingerprint, job.order)) not in found.examples and not job.why_not_applicable:
            found.examples[kind] = job
