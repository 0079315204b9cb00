"""Measure runs, add their judges' verdicts, and score them with the project's scorecard."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError, suggest
from kappaloop.core.evidence import Use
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
from kappaloop.metrics.settings import ScorecardPart
from kappaloop.store.store import Store
from kappaloop.traces.plans.finding import plan_in
from kappaloop.traces.repeats import DistinctRuns
from kappaloop.workflows.measure.verdicts import add_verdicts, metrics_of
from kappaloop.workflows.saved_judge.file import calibration_path
from kappaloop.workflows.saved_judge.saved import METRIC_PREFIX, SavedJudge, saved_judges
from kappaloop.workflows.workspace import Workspace

RUNS_AT_ONCE = 250
# When different runs that are read together have the same key, the later ones get this mark and a number.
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
    """Build a measurer from the options, and from the config where an option is not given.

    The price named * applies to every model that has no price given.
    """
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
    own_metrics = {
        name: own_metric(name, imported(name, entry.function, workspace.root), entry.better)
        for name, entry in settings.custom.items()
    }
    own_metrics |= {name: own_metric(name, function) for name, function in (custom or {}).items()}
    return Measurer(context, list(own_metrics.values()), sources)


def _read_policy(path: Path) -> Policy:
    return validate(Policy, read_yaml(path), where=path)


def _sources(workspace: Workspace, given_policies: Iterable[Path]) -> dict[str, str]:
    """Hash each setting and policy file that stored values depend on, under the name that a user knows it by.

    Flags that override a setting or a price play no part.
    """
    config = workspace.config
    settings = config.metrics.model_dump(mode="json", exclude={"shortest_review"})
    contents = {f"metrics.{name}": value for name, value in settings.items()}
    contents["prices"] = {model: price.model_dump() for model, price in config.prices.items()}
    files = {f"{_GIVEN_POLICY}{path}": path for path in given_policies}
    if config.metrics.policy:
        files[config.metrics.policy] = workspace.root / config.metrics.policy
    for name, path in files.items():
        try:
            contents[name] = _read_policy(path).model_dump(mode="json")
        except InputError:
            contents[name] = None
    return {name: digest(value) for name, value in contents.items()}


def changes_since(workspace: Workspace, stored: Mapping[str, str]) -> list[str]:
    """Return a note if a setting or a policy has changed since the runs were last measured.

    A policy file that a flag named may be on another machine, so it is compared only if it exists here.
    """
    given = [Path(name.removeprefix(_GIVEN_POLICY)) for name in stored if name.startswith(_GIVEN_POLICY)]
    today = _sources(workspace, filter(os.path.isfile, given))
    if changed := ", ".join(name for name, now in today.items() if stored.get(name, now) != now):
        return [f"The stored values are from before a change to {changed}. Run `kappaloop metrics` on the logs again."]
    return []


@contextmanager
def measuring(
    measurer: Measurer, traces: Iterable[Trace], on_status: OnStatus = lambda text: None
) -> Iterator[Iterator[Measured]]:
    """Give an iterator of measured runs, in which copies of a run count once.

    Every trace is read on entering the context, so a bad record stops the work before anything is written.
    """

    def measured(count: int) -> Iterator[Measured]:
        key_counts = Counter[str]()
        for done, trace in enumerate(spooled):
            if done % RUNS_AT_ONCE == 0:
                on_status(f"Measuring: {done:,} of {count:,} runs")
            run = measurer.measure(trace)
            key_counts[run.key] += 1
            if key_counts[run.key] > 1:  # With one key, the store would keep only the last of these runs.
                run.key += f"{LOOKALIKE}{key_counts[run.key]}"
            yield run

    with Spool[Trace]() as spooled:
        count = 0
        for trace in filter(DistinctRuns().is_new, traces):
            measurer.context.notice(trace)
            spooled.append(trace)
            count += 1
        yield measured(count)


def saved(runs: Iterable[Measured], measurer: Measurer, store: Store, *, in_force: bool = True) -> Iterator[Measured]:
    """Store the runs, and yield each once it is stored. With `in_force`, later reads use these definitions."""
    key = store.measurements.begin(measurer.definitions, measurer.sources, measurer.implied, in_force=in_force)
    for batch in batches(runs, RUNS_AT_ONCE):
        store.measurements.put(key, batch)
        yield from batch


@dataclass(frozen=True)
class Scoring:
    """Adds the judges' verdicts and the scorecard's score to measured runs.

    These are added each time that the runs are read, so that they follow the project as it is today.
    """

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
        """Build the project's scoring. A `given` judge replaces the project's judge of the same name.

        `is_fresh` says that the runs are being measured now, so that the age of the stored values does not matter.
        """
        judges, notes = saved_judges(workspace, store)
        if store and not is_fresh:
            notes += changes_since(workspace, store.measurements.sources())
        judges |= {judge.metric: judge for judge in given}
        for name, part in workspace.config.scorecard.items():
            if name.startswith(METRIC_PREFIX):
                metric = name.removesuffix(".score")
                _check_scorecard_judge(metric, judges.get(metric), part)
        definitions = dict(measured)
        for judge in judges.values():
            definitions |= metrics_of(judge)
        unmeasured = {
            name: Definition("Your own", "number", entry.better)
            for name, entry in workspace.config.metrics.custom.items()
        }
        scorecard = Scorecard(workspace.config.scorecard, unmeasured | definitions)
        return cls(scorecard.definitions | definitions, judges, scorecard, notes)

    def judges_behind(self, metric: str) -> list[SavedJudge]:
        """Return the judges whose verdicts a metric depends on."""
        names = self.scorecard.parts.keys() if metric in self.scorecard.definitions else {metric}
        return [judge for judge in self.judges.values() if names & metrics_of(judge).keys()]

    def can_compare(self, metric: str) -> bool:
        """Tell whether every judge behind a metric is good for comparing sets of runs."""
        return all("compare" in judge.standing.uses for judge in self.judges_behind(metric))

    def definition(self, metric: str, *, where: object) -> Definition:
        """Return a metric's definition, or refuse an unknown name. `where` is where the user gave that name."""
        if metric not in self.definitions:
            raise InputError(f"{where}: there is no metric {metric!r}. {suggest(metric, self.definitions)}")
        return self.definitions[metric]

    def check_bar(self, metric: str, bar: float | None, *, where: object) -> None:
        """Refuse a value that the metric cannot have, such as a percentage for a share."""
        ceiling = self.definition(metric, where=where).ceiling
        if ceiling and not 0 <= (bar or 0) <= ceiling:
            raise InputError(f"{where}: {metric} lies from 0 to {ceiling:g}, so {bar:g} cannot be its bar.")

    def apply(
        self, runs: Iterable[Measured], store: Store | None, traces: Mapping[str, Trace] | None = None
    ) -> Iterator[Measured]:
        """Yield each run with its verdicts and score added. `traces` holds any that the store lacks, by hash."""
        for batch in batches(runs, RUNS_AT_ONCE):
            add_verdicts(batch, self.judges, store, traces or {})
            for run in batch:
                self.scorecard.add_to(run)
                yield run


def use_in(part: ScorecardPart) -> Use:
    """The use that a judge needs to be this part of a scorecard. A floor holds single runs to its verdict."""
    return "compare" if part.floor is None else "decide"


def _check_scorecard_judge(metric: str, judge: SavedJudge | None, part: ScorecardPart) -> None:
    if judge is None or judge.calibration is None:
        path = calibration_path(Path(), metric.removeprefix(METRIC_PREFIX))
        raise InputError(f"scorecard: {metric} needs a usable {path}. Sweep and label, then run `kappaloop calibrate`.")
    if not part.allow_untrusted:
        # The monitor and the pages must go on once a judge has changed. They say so, and the gate refuses it.
        as_calibrated = replace(judge, has_changed=False)
        as_calibrated.require(use_in(part), override="add `allow_untrusted: true` to its part of the scorecard")


@cache
def _listed_price(model: str) -> Price | None:
    from kappaloop.judges.model_facts import listed_price

    return listed_price(model)
