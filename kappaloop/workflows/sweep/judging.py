"""How a command reaches models, and keeps what they say."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kappaloop.core.errors import InputError
from kappaloop.core.judge import Judge
from kappaloop.core.price import Price
from kappaloop.core.progress import OnProgress
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Usage, Verdict
from kappaloop.judges.bundles import Bundle, bundled
from kappaloop.judges.exchange import Engine
from kappaloop.judges.job import Job
from kappaloop.judges.limits import Limits
from kappaloop.judges.runner import Runner
from kappaloop.store.store import Store, open_store, open_store_if_any
from kappaloop.workflows.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class CallOptions:
    """What is None comes from the config. `prices` add to the config's."""

    api_base: str | None = None
    concurrency: int | None = None
    rpm: float | None = None
    tpm: float | None = None
    timeout: float | None = None
    max_cost: float | None = None
    prices: Mapping[str, Price] = field(default_factory=dict)
    engine: Engine | None = None
    on_progress: OnProgress = lambda done, total, usage: None

    def limits(self, workspace: Workspace) -> Limits:
        config = workspace.config
        return Limits(
            rpm=self.rpm or config.rpm,
            tpm=self.tpm or config.tpm,
            timeout=self.timeout or config.timeout,
            max_cost=self.max_cost,
            prices={**config.prices, **self.prices},
        )

    def runner(self, workspace: Workspace) -> Runner:
        api_base = self.api_base or workspace.config.api_base
        return Runner(api_base=api_base, limits=self.limits(workspace), engine=self.engine)


class Keeper:
    """Stores verdicts as they arrive, and counts them. The judges become the current versions."""

    def __init__(self, store: Store, judges: Sequence[Judge], on_progress: OnProgress, *, total: int) -> None:
        self._store, self._judges, self._on_progress, self._total = store, judges, on_progress, total
        self._unproven = {judge.fingerprint: judge for judge in judges}
        self._obtained, self.settled, self.usage = 0, 0, Usage()

    def run(self, runner: Runner, bundles: Iterable[Bundle], *, concurrency: int) -> str | None:
        """Returns why the cap on cost ended the run, if it did."""
        self._on_progress(0, self._total, self.usage)
        stopped = runner.run_into(self._keep, bundles, concurrency=concurrency)
        # A judge that the cap kept from starting must not displace a version that has verdicts.
        self._store.put_judges([j for j in self._judges if not (stopped and j.fingerprint in self._unproven)])
        return stopped

    def _keep(self, verdicts: list[Verdict]) -> None:
        # A stopped sweep can be calibrated, but a mistyped model that stops it is never recorded.
        scored = dict.fromkeys(verdict.fingerprint for verdict in verdicts if verdict.status == "scored")
        if proven := [self._unproven.pop(fingerprint) for fingerprint in scored if fingerprint in self._unproven]:
            self._store.put_judges(proven)
        self._store.put_verdicts(verdicts)
        self._obtained += len(verdicts)
        self.settled += sum(verdict.status != "error" for verdict in verdicts)
        self.usage = sum((verdict.usage for verdict in verdicts), self.usage)
        self._on_progress(self._obtained, self._total, self.usage)


@dataclass(frozen=True)
class Obtained:
    """A verdict for each job, in order. `usage` leaves out those that were stored already."""

    verdicts: list[Verdict]
    usage: Usage


def obtain(
    workspace: Workspace,
    jobs: Sequence[Job],
    call_options: CallOptions,
    *,
    traces: Sequence[Trace] = (),
    make_current: Sequence[Judge] = (),
) -> Obtained:
    """Store the `traces` and every job's verdict. Stored errors are tried again."""
    with open_store_if_any(workspace.store_path) as existing:
        refuse_reused_ids(existing, traces)
        pending = list({job.key: job for job in lacking(existing, jobs)}.values())
    runner = call_options.runner(workspace)
    runner.check(pending)
    with open_store(workspace.store_path, create=True) as store:
        store.put_traces(traces)
        keeper = Keeper(store, make_current, call_options.on_progress, total=len(pending))
        keeper.run(runner, bundled(pending), concurrency=call_options.concurrency or workspace.config.concurrency)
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
