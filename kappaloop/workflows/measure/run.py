"""Measuring runs, joining their verdicts, and scoring them."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError, suggest
from kappaloop.core.measurement import Definition, Measured
from kappaloop.core.price import Price
from kappaloop.core.progress import OnStatus
from kappaloop.core.trace import Trace
from kappaloop.files.documents import read_yaml, validate
from kappaloop.files.spool import Spool, batches
from kappaloop.metrics.custom import OwnFunction, imported, own_metric
from kappaloop.metrics.measuring import Measurer
from kappaloop.metrics.policy import Policy
from kappaloop.metrics.run import Context
from kappaloop.metrics.scorecard import Scorecard
from kappaloop.store.store import Store
from kappaloop.traces.plans import plan_in
from kappaloop.traces.repeats import DistinctRuns
from kappaloop.workflows.measure.verdicts import add_verdicts, metrics_of
from kappaloop.workflows.saved_judge.file import calibration_path
from kappaloop.workflows.saved_judge.saved import METRIC_PREFIX, SavedJudge, saved_judges
from kappaloop.workflows.workspace import Workspace

RUNS_AT_ONCE = 250
# In the key of a run that has the key of another one read with it.
LOOKALIKE = "+"
_GIVEN_POLICY = "the policy file "


def measurer_of(
    workspace: Workspace,
    *,
    match: str | None = None,
    policy: Path | None = None,
    prices: Mapping[str, Price] | None = None,
    custom: Mapping[str, OwnFunction] | None = None,
) -> Measurer:
    """What is not given comes from the config. The price named * is for every model that has none given."""
    settings = workspace.config.metrics
    if match:
        settings = validate(
            type(settings), {**settings.model_dump(exclude_unset=True), "match": match}, where="Options"
        )
    sources = _sources(workspace, [policy.absolute()] if policy else [])
    policy = policy or (workspace.root / settings.policy if settings.policy else None)
    context = Context(
        settings=settings,
        plan_in=plan_in,
        price_of=_listed_price,
        prices={**workspace.config.prices, **(prices or {})},
        policy=_read_policy(policy) if policy else None,
    )
    own = {
        name: own_metric(name, imported(name, c.function, workspace.root), c.better)
        for name, c in settings.custom.items()
    }
    own |= {name: own_metric(name, function) for name, function in (custom or {}).items()}
    return Measurer(context, list(own.values()), sources)


def _read_policy(path: Path) -> Policy:
    return validate(Policy, read_yaml(path), where=path)


def _sources(workspace: Workspace, given_policies: Iterable[Path]) -> dict[str, str]:
    """Hashes of what stored values rest on, by the name that a user knows it by. Flags play no part."""
    config = workspace.config
    settings = config.metrics.model_dump(mode="json", exclude={"shortest_review"})
    found = {f"metrics.{name}": value for name, value in settings.items()}
    found["prices"] = {model: price.model_dump() for model, price in config.prices.items()}
    files = {f"{_GIVEN_POLICY}{path}": path for path in given_policies}
    if config.metrics.policy:
        files[config.metrics.policy] = workspace.root / config.metrics.policy
    for name, path in files.items():
        try:
            found[name] = _read_policy(path).model_dump(mode="json")
        except InputError:
            found[name] = None
    return {name: digest(value) for name, value in found.items()}


def changes_since(workspace: Workspace, stored: Mapping[str, str]) -> list[str]:
    """A note if the project has changed since the last measuring. A flag's file may be on another machine."""
    given = [Path(name.removeprefix(_GIVEN_POLICY)) for name in stored if name.startswith(_GIVEN_POLICY)]
    today = _sources(workspace, filter(os.path.isfile, given))
    if changed := ", ".join(name for name, now in today.items() if stored.get(name, now) != now):
        return [f"The stored values are from before a change to {changed}. Run `kappaloop metrics` on the logs again."]
    return []


@contextmanager
def measuring(
    measurer: Measurer, traces: Iterable[Trace], on_status: OnStatus = lambda text: None
) -> Iterator[Iterator[Measured]]:
    """Every trace is read on entry, so a bad record stops the work before anything is written. Copies count once."""

    def measured(count: int) -> Iterator[Measured]:
        keys = Counter[str]()
        for done, trace in enumerate(held):
            if done % RUNS_AT_ONCE == 0:
                on_status(f"Measuring: {done:,} of {count:,} runs")
            run = measurer.measure(trace)
            keys[run.key] += 1
            if keys[run.key] > 1:  # Or the store would keep only the last of them.
                run.key += f"{LOOKALIKE}{keys[run.key]}"
            yield run

    with Spool[Trace]() as held:
        count = 0
        for count, trace in enumerate(filter(DistinctRuns().is_new, traces), start=1):  # noqa: B007
            measurer.context.notice(trace)
            held.append(trace)
        yield measured(count)


def saved(runs: Iterable[Measured], measurer: Measurer, store: Store, *, in_force: bool = True) -> Iterator[Measured]:
    """Store each run on its way through."""
    key = store.measurements.begin(measurer.definitions, measurer.sources, measurer.implied, in_force=in_force)
    for batch in batches(runs, RUNS_AT_ONCE):
        store.measurements.put(key, batch)
        yield from batch


@dataclass(frozen=True)
class Scoring:
    """What is added to a run's own metrics each time that they are read, so that it follows today's project."""

    definitions: dict[str, Definition]
    judges: dict[str, SavedJudge]
    scorecard: Scorecard
    notes: list[str]

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        store: Store | None,
        measured: Mapping[str, Definition],
        given: Sequence[SavedJudge] = (),
        *,
        is_fresh: bool = False,
    ) -> "Scoring":
        """The `given` judges take the place of the project's own of their names.

        `is_fresh` says that the runs are being measured now, so that the age of the stored values does not matter.
        """
        judges, notes = saved_judges(workspace.root, store)
        notes += changes_since(workspace, store.measurements.sources()) if store and not is_fresh else []
        judges |= {each.metric: each for each in given}
        for name, part in workspace.config.scorecard.items():
            if name.startswith(METRIC_PREFIX):
                metric = name.removesuffix(".score")
                _check_scorecard_judge(metric, judges.get(metric), part.allow_untrusted)
        definitions = dict(measured)
        for judge in judges.values():
            definitions |= metrics_of(judge)
        unmeasured = {
            name: Definition("Your own", "number", own.better) for name, own in workspace.config.metrics.custom.items()
        }
        scorecard = Scorecard(workspace.config.scorecard, unmeasured | definitions)
        return cls(scorecard.definitions | definitions, judges, scorecard, notes)

    def judges_behind(self, metric: str) -> list[SavedJudge]:
        """Those whose verdicts a metric rests on."""
        names = self.scorecard.parts.keys() if metric in self.scorecard.definitions else {metric}
        return [judge for judge in self.judges.values() if names & metrics_of(judge).keys()]

    def definition(self, metric: str, *, where: object) -> Definition:
        if metric not in self.definitions:
            raise InputError(f"{where}: there is no metric {metric!r}. {suggest(metric, self.definitions)}")
        return self.definitions[metric]

    def check_bar(self, metric: str, bar: float | None, *, where: object) -> None:
        """Refuse a value that the metric cannot have, such as a percentage for a share."""
        if (ceiling := self.definition(metric, where=where).ceiling) and not 0 <= (bar or 0) <= ceiling:
            raise InputError(f"{where}: {metric} lies from 0 to {ceiling:g}, so {bar:g} cannot be its bar.")

    def apply(
        self, runs: Iterable[Measured], store: Store | None, traces: Mapping[str, Trace] | None = None
    ) -> Iterator[Measured]:
        for batch in batches(runs, RUNS_AT_ONCE):
            add_verdicts(batch, self.judges, store, traces or {})
            for run in batch:
                self.scorecard.add_to(run)
                yield run


def _check_scorecard_judge(metric: str, judge: SavedJudge | None, allow_untrusted: bool) -> None:
    if judge is None or judge.calibration is None:
        path = calibration_path(Path(), metric.removeprefix(METRIC_PREFIX))
        raise InputError(f"scorecard: {metric} needs a usable {path}. Sweep and label, then run `kappaloop calibrate`.")
    if not allow_untrusted:
        judge.require_trust(override="add `allow_untrusted: true` to its part of the scorecard")


@cache
def _listed_price(model: str) -> Price | None:
    from kappaloop.judges.endpoint import listed_price

    return listed_price(model)
