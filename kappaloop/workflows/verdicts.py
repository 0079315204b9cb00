"""Obtaining the verdicts that the store lacks, and keeping each as it arrives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kappaloop.core.errors import InputError
from kappaloop.core.judge import Judge
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Usage, Verdict, VerdictKey
from kappaloop.judges.evaluation import Job
from kappaloop.judges.runner import Runner
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.project import Project

# Told the verdicts obtained so far, the number to obtain, and what they have taken.
OnProgress = Callable[[int, int, Usage], None]


@dataclass(frozen=True, kw_only=True)
class Asking:
    """How models are reached. What is None comes from the config."""

    api_base: str | None = None
    concurrency: int | None = None
    on_progress: OnProgress = lambda done, total, usage: None


@dataclass(frozen=True)
class Obtained:
    """A verdict for each job, in order. `usage` leaves out the `reused` ones."""

    verdicts: list[Verdict]
    reused: int
    usage: Usage


def obtain(
    project: Project,
    jobs: Sequence[Job],
    asking: Asking,
    *,
    traces: Sequence[Trace] = (),
    make_current: Sequence[Judge] = (),
    replace_traces: bool = False,
) -> Obtained:
    """Store the `traces` and every job's verdict. Stored errors are tried again."""
    known: dict[VerdictKey, Verdict] = {}
    if project.store_path.exists():
        with open_store(project.store_path) as store:
            if not replace_traces:
                _refuse_reused_ids(store, traces)
            stored = store.verdicts({job.judge.fingerprint: job.judge for job in jobs}.values())
            known = {key: verdict for key, verdict in stored.items() if verdict.status != "error"}
    pending = list({job.key: job for job in jobs if job.key not in known}.values())
    runner = Runner(api_base=asking.api_base or project.config.api_base)
    runner.check(pending)

    usage, concurrency = Usage(), asking.concurrency or project.config.concurrency
    with open_store(project.store_path, create=True) as store:
        store.put_traces(traces)
        asking.on_progress(0, len(pending), usage)
        unproven = {judge.fingerprint: judge for judge in make_current}
        for done, verdict in enumerate(runner.run(pending, concurrency=concurrency), 1):
            # A stopped sweep can be calibrated, but a mistyped model that stops it is never recorded.
            if verdict.status == "scored" and verdict.fingerprint in unproven:
                store.put_judges([unproven.pop(verdict.fingerprint)])
            store.put_verdict(verdict)
            known[verdict.key] = verdict
            usage += verdict.usage
            asking.on_progress(done, len(pending), usage)
        store.put_judges(make_current)
    return Obtained([job.adopt(known[job.key]) for job in jobs], len(jobs) - len(pending), usage)


def _refuse_reused_ids(store: Store, traces: Sequence[Trace]) -> None:
    stored = {entry.id: entry.hash for entry in store.trace_entries()}
    for trace in traces:
        if stored.get(trace.id, trace.hash) != trace.hash:
            raise InputError(
                f"The id {trace.id!r} already names a different trace in the store, and labels find traces by id. "
                "Give each run its own id. If the new trace supersedes the old one, sweep it with --replace."
            )
