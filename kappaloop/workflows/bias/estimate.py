"""Estimating what `compare` and `probe` would cost. This calls no model, needs no key and writes nothing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from kappaloop.core.judge import Judge
from kappaloop.core.price import Price
from kappaloop.core.verdict import Usage, Verdict, VerdictKey
from kappaloop.judges.bundles import bundled
from kappaloop.judges.forecast import forecast
from kappaloop.judges.job import Job
from kappaloop.judges.plan_search import PlanSearch, after_searches, as_if_found, searches_for, with_finders
from kappaloop.store.store import Store
from kappaloop.workflows.sweep.costs import Bill, BillItem, DryRun
from kappaloop.workflows.sweep.judging import CallOptions
from kappaloop.workflows.sweep.survey import SweepInput
from kappaloop.workflows.workspace import Workspace


class Estimator:
    """Adds up what jobs would take. Each verdict counts once, and not at all if it is stored."""

    def __init__(
        self, workspace: Workspace, store: Store | None, call_options: CallOptions, judges: Sequence[Judge]
    ) -> None:
        self._store = store
        self._judges = with_finders(judges)
        self._given_prices = {**workspace.config.prices, **call_options.prices}
        self._seen = set[VerdictKey]()
        self._usages = defaultdict[str, Usage](Usage)
        self._verdicts = Counter[str]()
        self._reused = self._not_applicable = self._searches = 0

    def add(self, jobs: Sequence[Job]) -> dict[VerdictKey, Verdict]:
        """Count the jobs, and return the usable verdicts that the store has for them."""
        stored = self._store.find_verdicts([job.key for job in jobs]) if self._store else {}
        known = {key: verdict for key, verdict in stored.items() if verdict.status != "error"}
        unseen = {job.key: job for job in jobs if job.key not in self._seen}
        self._seen.update(unseen)
        pending = [job for key, job in unseen.items() if key not in known]
        self._reused += len(unseen) - len(pending)
        self._searches += sum(isinstance(job, PlanSearch) for job in pending)
        for bundle in bundled(self.with_plans(pending)):
            if not bundle.needs_model:
                self._not_applicable += len(bundle.jobs)
                continue
            for job, share in zip(bundle.jobs, forecast(bundle).shares(len(bundle.jobs)), strict=True):
                self._usages[job.judge.fingerprint] += share
                self._verdicts[job.judge.fingerprint] += 1
        return known

    def with_plans(self, jobs: Sequence[Job]) -> list[Job]:
        """Count the searches for the jobs' plans. Return the jobs as they would be if each new search found one."""
        searches = searches_for(jobs)
        findings = self.add(searches) if searches else {}
        return [
            after_searches(job, findings)
            if all(search.key in findings for search in searches_for([job]))
            else job.about([as_if_found(Job(job.judge, run)).trace for run in job.runs])
            for job in jobs
        ]

    def result(self, *, traces: int) -> DryRun:
        asked = [judge for judge in self._judges if self._verdicts[judge.fingerprint]]
        prices = {judge.model: self._price_of(judge.model) for judge in asked}
        items = []
        for judge in asked:
            usage = self._usages[judge.fingerprint]
            price = prices[judge.model]
            priced = replace(usage, cost=price.cost(usage) if price else None)
            verdicts = self._verdicts[judge.fingerprint]
            items.append(BillItem(judge.name, judge.model, bool(judge.fused), verdicts, priced))
        counted = SweepInput(plans_by_rule_alone=False, traces=traces)
        return DryRun(counted, self._reused, self._not_applicable, self._searches, Bill(items, prices))

    def _price_of(self, model: str) -> Price | None:
        from kappaloop.judges.model_facts import facts_of

        return self._given_prices.get(model) or facts_of(model).price
