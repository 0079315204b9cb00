"""Estimate what a sweep would cost, and work out what the stored verdicts cost at any prices."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from kappaloop.core.errors import InputError, suggest
from kappaloop.core.judge import Judge
from kappaloop.core.price import Price
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Tier, Usage, VerdictKey
from kappaloop.files.spool import batches
from kappaloop.judges.bundles import bundled
from kappaloop.judges.forecast import forecast
from kappaloop.judges.job import Job
from kappaloop.judges.plan_search import after_searches, as_if_found, searches_for, with_finders
from kappaloop.judges.runner import check_templates
from kappaloop.store.store import Store, open_store, open_store_if_any
from kappaloop.workflows.sweep.inheritance import inherited
from kappaloop.workflows.sweep.judging import CallOptions, lacking
from kappaloop.workflows.sweep.questions import Questions
from kappaloop.workflows.sweep.survey import TRACES_AT_ONCE, SweepInput, survey
from kappaloop.workflows.swept import swept_judges
from kappaloop.workflows.workspace import Workspace


@dataclass(frozen=True)
class BillItem:
    """The verdicts, tokens and cost of one judge on one model."""

    name: str
    model: str
    fused: bool
    verdicts: int
    usage: Usage

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self)
        usage = fields.pop("usage")
        return {**fields, **usage}


@dataclass(frozen=True)
class Bill:
    """The usage and cost of several judges. `prices` holds each model's price, or None where none is known."""

    items: list[BillItem]
    prices: Mapping[str, Price | None]

    @property
    def usage(self) -> Usage:
        return sum((item.usage for item in self.items), Usage())

    def as_json(self) -> dict[str, Any]:
        return {
            **asdict(self.usage),
            "judges": [item.as_json() for item in self.items],
            "prices": {model: price and price.model_dump() for model, price in self.prices.items()},
        }


@dataclass(frozen=True)
class DryRun:
    """What a sweep would do, and what it would cost.

    `estimate` covers the verdicts that need a model. The `reused` ones are stored already, or shared by equal traces.
    """

    input: SweepInput
    reused: int
    not_applicable: int
    searches: int
    estimate: Bill

    @property
    def traces(self) -> int:
        return self.input.traces

    def as_json(self) -> dict[str, Any]:
        counts = {"traces": self.traces, "reused": self.reused, "not_applicable": self.not_applicable}
        replaced = asdict(self.input.replaced)
        return {"dry_run": True, "model_calls": 0, **counts, "replaced": replaced, "estimate": self.estimate.as_json()}


def dry_run(
    workspace: Workspace,
    traces: Iterable[Trace],
    questions: Questions,
    call_options: CallOptions,
    *,
    replace_traces: bool = False,
) -> DryRun:
    """Estimate a sweep's cost. This calls no model, needs no key and writes nothing."""
    usages = defaultdict[str, Usage](Usage)
    counts = Counter[str]()
    given = set[VerdictKey]()
    done = 0

    def add(jobs: Iterable[Job]) -> None:
        for bundle in bundled(jobs):
            if bundle.needs_model:
                for job, share in zip(bundle.jobs, forecast(bundle).shares(len(bundle.jobs)), strict=True):
                    usages[job.judge.fingerprint] += share
                    counts[job.judge.fingerprint] += 1

    with (
        survey(workspace, traces, questions, replace_traces=replace_traces) as surveyed,
        open_store_if_any(workspace.store_path) as store,
    ):
        check_templates(surveyed.examples.values())
        surveyed.warn_of_changes(call_options.on_warning)
        models = [job.judge.model for job in surveyed.examples.values()]
        prices = _prices(
            models, {**workspace.config.prices, **call_options.prices}, "flex" if call_options.flex else None
        )
        add(surveyed.searches)
        for batch in batches(surveyed.unfinished, TRACES_AT_ONCE):
            jobs = _as_they_would_be_asked(store, questions.jobs(batch, given))
            add(jobs)
            done += len(jobs)
            call_options.on_progress(done, surveyed.to_obtain, Usage())
    items = [
        _bill_item(judge, counts[judge.fingerprint], usages[judge.fingerprint], prices[judge.model])
        for judge in with_finders(questions.judges)
        if counts[judge.fingerprint]
    ]
    reused = surveyed.input.traces * len(questions.askings) - surveyed.to_obtain
    not_applicable = surveyed.to_obtain + surveyed.to_search - counts.total()
    return DryRun(surveyed.input, reused, not_applicable, surveyed.to_search, Bill(items, prices))


def _as_they_would_be_asked(store: Store | None, jobs: Sequence[Job]) -> list[Job]:
    """The jobs that a sweep would ask about, if each search that it has yet to make found a plan."""
    pending = lacking(store, jobs)
    taken_over = inherited(store, pending)
    stored = store.find_verdicts(search.key for search in searches_for(pending)) if store else {}
    findings = {key: finding for key, finding in stored.items() if finding.status != "error"}
    return [
        after_searches(job, findings) if all(each.key in findings for each in searches_for([job])) else as_if_found(job)
        for job in pending
        if job.key not in taken_over
    ]


def stored_costs(workspace: Workspace, names: Sequence[str], models: Sequence[str], price_flags: Sequence[str]) -> Bill:
    """Price the stored verdicts of the judges that were swept last.

    A model's price comes from `price_flags`, or else from the config, or else from today's price list. An error
    that a later sweep replaced is no longer stored, so its tokens are left out.
    """
    with open_store(workspace.store_path) as store:
        given = read_prices(
            price_flags, [judge.model for judge in with_finders(swept_judges(workspace, store, (), models))]
        )
        judges = with_finders(swept_judges(workspace, store, names, models))
        given = {**workspace.config.prices, **given}
        prices = _prices([judge.model for judge in judges], given)
        items = []
        for judge in judges:
            count = 0
            by_tier = defaultdict[Tier | None, Usage](Usage)
            for verdict in store.verdicts_of(judge):
                if verdict.status != "not_applicable":
                    count += 1
                by_tier[verdict.tier] += verdict.usage
            usages = (
                _priced(usage, _prices([judge.model], given, tier)[judge.model]) for tier, usage in by_tier.items()
            )
            items.append(
                BillItem(
                    judge.name,
                    judge.model,
                    bool(judge.fused),
                    count,
                    sum(usages, _priced(Usage(), prices[judge.model])),
                )
            )
    return Bill(items, prices)


def read_prices(given: Sequence[str], models: Sequence[str]) -> dict[str, Price]:
    """Read each --price: [MODEL=]INPUT,OUTPUT[,CACHED[,CACHE_WRITTEN]]."""
    prices = {}
    models = list(dict.fromkeys(models))
    for text in given:
        model, _, rates = (part.strip() for part in text.rpartition("="))
        if not model and len(models) > 1:
            raise InputError(f"There are several models, so say whose price it is: --price {models[0]}={rates}")
        if model and model not in models:
            raise InputError(f"--price names {model!r}, which is not in use here. {suggest(model, models)}")
        numbers = [rate.strip().removeprefix("$") for rate in rates.split(",")]
        try:
            fields = dict(zip(list(Price.model_fields)[: len(numbers)], numbers, strict=True))
            prices[model or models[0]] = Price.model_validate(fields)
        except ValueError:
            raise InputError(
                f"--price {text} cannot be read. Give dollars per million tokens as INPUT,OUTPUT, such as 2.50,10."
            ) from None
    return prices


def _prices(models: Iterable[str], given: Mapping[str, Price], tier: Tier | None = None) -> dict[str, Price | None]:
    """Return each model's given price, or else its listed one on this tier."""

    def listed(model: str) -> Price | None:
        from kappaloop.judges.model_facts import facts_of

        facts = facts_of(model)
        return facts.tier_prices.get(tier, facts.price) if tier else facts.price

    return {model: given.get(model) or listed(model) for model in dict.fromkeys(models)}


def _bill_item(judge: Judge, verdicts: int, usage: Usage, price: Price | None) -> BillItem:
    return BillItem(judge.name, judge.model, bool(judge.fused), verdicts, _priced(usage, price))


def _priced(usage: Usage, price: Price | None) -> Usage:
    return replace(usage, cost=price.cost(usage) if price else None)
