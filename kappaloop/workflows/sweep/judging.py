"""Obtaining verdicts: from the store where it has them, and otherwise from the model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from kappaloop.core.errors import InputError
from kappaloop.core.judge import Judge
from kappaloop.core.price import Price
from kappaloop.core.progress import OnProgress, OnWarning
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Usage, Verdict
from kappaloop.judges.addresses import Addresses
from kappaloop.judges.budget import OverBudgetError
from kappaloop.judges.bundles import Bundle, bundled
from kappaloop.judges.exchange import Engine
from kappaloop.judges.job import Job
from kappaloop.judges.limits import DEFAULT_TIMEOUT, FLEX_TIMEOUT, Limits
from kappaloop.judges.plan_search import after_searches, searches_for, with_finders
from kappaloop.judges.runner import Runner
from kappaloop.store.expected_answers import with_stored_answers
from kappaloop.store.store import Store, open_store, open_store_if_any
from kappaloop.workflows.sweep.replacing import refuse_reused_ids
from kappaloop.workflows.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class CallOptions:
    """How models are called. A field that is None comes from the config, and `prices` add to the config's."""

    api_base: str | None = None
    concurrency: int | None = None
    rpm: float | None = None
    tpm: float | None = None
    timeout: float | None = None
    max_cost: float | None = None
    prices: Mapping[str, Price] = field(default_factory=dict)
    engine: Engine | None = None
    flex: bool = False
    on_warning: OnWarning = lambda text: None
    on_progress: OnProgress = lambda done, total, usage: None


class RunEnd(NamedTuple):
    """How a run ended. `settled` counts its verdicts that are no errors. `stopped` says why it ended early."""

    settled: int
    stopped: str | None


class Judging:
    """Obtains verdicts for one command, within one set of limits. `usage` adds up what the stored ones took."""

    def __init__(self, workspace: Workspace, options: CallOptions, judges: Sequence[Judge], *other_models: str) -> None:
        """`judges` are all that the command may ask. Their models decide whose server `api_base` is."""
        config = workspace.config
        self._store_path = workspace.store_path
        self.on_progress = options.on_progress
        self.concurrency = options.concurrency or config.concurrency
        self.limits = Limits(
            rpm=options.rpm or config.rpm,
            tpm=options.tpm or config.tpm,
            timeout=options.timeout
            or (FLEX_TIMEOUT if options.flex and config.timeout == DEFAULT_TIMEOUT else config.timeout),
            flex=options.flex,
            max_cost=options.max_cost,
            prices={**config.prices, **options.prices},
        )
        models = [*(judge.model for judge in with_finders(judges)), *other_models]
        addresses = Addresses(models, options.api_base or config.api_base, config.connections)
        self.runner = Runner(addresses, limits=self.limits, engine=options.engine)
        self.usage = Usage()

    def obtain(
        self, jobs: Sequence[Job], *, traces: Sequence[Trace] = (), make_current: Sequence[Judge] = ()
    ) -> list[Verdict]:
        """Return a verdict for each job, in order. The new ones are stored, and so are the `traces`.

        Raises:
            OverBudgetError: the cap on cost was reached first.
        """
        with open_store_if_any(self._store_path) as existing:
            refuse_reused_ids(existing, traces)
            pending = list({job.key: job for job in lacking(existing, jobs)}.values())
        pending = self.with_plans(pending)
        self.runner.check(pending)
        with open_store(self._store_path, create=True) as store:
            store.put_traces(with_stored_answers(store, traces))
            end = self.run(store, bundled(pending), total=len(pending), make_current=make_current)
            if end.stopped:
                raise OverBudgetError(end.stopped)
            stored = store.find_verdicts([job.key for job in jobs])
        return [job.adopt(stored[job.key]) for job in jobs]

    def with_plans(self, jobs: Sequence[Job]) -> list[Job]:
        """The jobs, once a model has searched for the plans that their judges want found."""
        searches = searches_for(jobs)
        findings = {finding.key: finding for finding in self.obtain(searches)} if searches else {}
        return [after_searches(job, findings) for job in jobs]

    def run(self, store: Store, *stages: Iterable[Bundle], total: int, make_current: Sequence[Judge]) -> RunEnd:
        """Ask the model for each stage's verdicts in turn, and store them as they arrive.

        `total` is the number expected, for the progress bar. The judges in `make_current` become the versions
        that later commands use.
        """
        unproven = {judge.fingerprint: judge for judge in make_current}
        obtained = settled = 0

        def keep(verdicts: list[Verdict]) -> None:
            nonlocal obtained, settled
            # A judge is recorded with its first score. So a stopped sweep can be calibrated, but a mistyped model
            # that stops it is never recorded.
            scored = dict.fromkeys(verdict.fingerprint for verdict in verdicts if verdict.status == "scored")
            if proven := [unproven.pop(fingerprint) for fingerprint in scored if fingerprint in unproven]:
                store.put_judges(proven)
            store.put_verdicts(verdicts)
            obtained += len(verdicts)
            settled += sum(verdict.status != "error" for verdict in verdicts)
            self.usage = sum((verdict.usage for verdict in verdicts), self.usage)
            self.on_progress(obtained, total, self.usage)

        for bundles in stages:
            self.on_progress(obtained, total, self.usage)
            if stopped := self.runner.run_into(keep, bundles, concurrency=self.concurrency):
                # A judge that the cap kept from starting must not displace a version that has verdicts.
                store.put_judges([judge for judge in make_current if judge.fingerprint not in unproven])
                return RunEnd(settled, stopped)
            store.put_judges(make_current)
        return RunEnd(settled, None)

    def ask_afresh(self, jobs: Sequence[Job]) -> Iterator[Verdict]:
        """Yield the model's verdicts as they arrive. The store is neither read nor written."""
        return self.runner.run(jobs, concurrency=self.concurrency, on_progress=self.on_progress)


def open_engine(
    workspace: Workspace, name: str, *, ray_address: str | None, workers: int | None, concurrency: int | None
) -> AbstractContextManager[Engine | None]:
    """Where the calls are made: in this process for "local", or on a cluster for "ray"."""
    if name == "ray":
        from kappaloop.judges.ray_engine import RayEngine

        return RayEngine(address=ray_address, workers=workers, most_workers=concurrency or workspace.config.concurrency)
    if ray_address or workers:
        raise InputError(f"{'--ray-address' if ray_address else '--workers'} is about Ray. Add --engine ray.")
    return nullcontext()


def lacking(store: Store | None, jobs: Sequence[Job]) -> list[Job]:
    """The jobs for which the store has no verdict, or only an error."""
    keys = [job.key for job in jobs]
    settled = store.settled(keys) if store else set()
    return [job for job, key in zip(jobs, keys, strict=True) if key not in settled]


def with_stored_plans(store: Store, jobs: Sequence[Job]) -> list[Job]:
    """The jobs, with what their searches found. Those must be stored."""
    searches = searches_for(jobs)
    findings = store.find_verdicts(search.key for search in searches) if searches else {}
    return [after_searches(job, findings) for job in jobs]
