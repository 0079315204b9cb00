"""Obtaining a list of verdicts, of which the store may have some."""

from collections.abc import Sequence
from dataclasses import dataclass

from kappaloop.core.errors import InputError
from kappaloop.core.judge import Judge
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Usage, Verdict
from kappaloop.judges.bundles import bundled
from kappaloop.judges.job import Job
from kappaloop.store.store import Store, open_store, open_store_if_any
from kappaloop.workflows.asking import Asking, Keeper
from kappaloop.workflows.project import Project


@dataclass(frozen=True)
class Obtained:
    """A verdict for each job, in order. `usage` leaves out those that were stored already."""

    verdicts: list[Verdict]
    usage: Usage


def obtain(
    project: Project,
    jobs: Sequence[Job],
    asking: Asking,
    *,
    traces: Sequence[Trace] = (),
    make_current: Sequence[Judge] = (),
) -> Obtained:
    """Store the `traces` and every job's verdict. Stored errors are tried again."""
    with open_store_if_any(project.store_path) as existing:
        refuse_reused_ids(existing, traces)
        pending = list({job.key: job for job in lacking(existing, jobs)}.values())
    runner = asking.runner(project)
    runner.check(pending)
    with open_store(project.store_path, create=True) as store:
        store.put_traces(traces)
        keeper = Keeper(store, make_current, asking.on_progress, total=len(pending))
        keeper.run(runner, bundled(pending), concurrency=asking.concurrency or project.config.concurrency)
        stored = store.find_verdicts([job.key for job in jobs])
    return Obtained([job.adopt(stored[job.key]) for job in jobs], keeper.usage)


def lacking(store: Store | None, jobs: Sequence[Job]) -> list[Job]:
    """The jobs for which the store has no verdict, or only an error."""
    keys = [job.key for job in jobs]
    settled = store.settled(keys) if store else set()
    return [job for job, key in zip(jobs, keys, strict=True) if key not in settled]


def refuse_reused_ids(store: Store | None, traces: Sequence[Trace]) -> None:
    stored = store.trace_hashes([trace.id for trace in traces]) if store else {}
    for trace in traces:
        if stored.get(trace.id, trace.hash) != trace.hash:
            raise InputError(
                f"The id {trace.id!r} already names a different trace in the store, and labels find traces by id. "
                "Give each run its own id. If the new trace supersedes the old one, sweep it with --replace."
            )
