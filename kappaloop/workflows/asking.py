"""How a command reaches models, and keeps what they say."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kappaloop.core.judge import Judge
from kappaloop.core.price import Price
from kappaloop.core.verdict import Usage, Verdict
from kappaloop.judges.bundles import Bundle
from kappaloop.judges.exchange import Engine
from kappaloop.judges.limits import Limits
from kappaloop.judges.runner import Runner
from kappaloop.store.store import Store
from kappaloop.workflows.project import Project

# Told the verdicts obtained so far, the number to obtain, and what they have taken.
OnProgress = Callable[[int, int, Usage], None]


@dataclass(frozen=True, kw_only=True)
class Asking:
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

    def limits(self, project: Project) -> Limits:
        config = project.config
        return Limits(
            rpm=self.rpm or config.rpm,
            tpm=self.tpm or config.tpm,
            timeout=self.timeout or config.timeout,
            max_cost=self.max_cost,
            prices={**config.prices, **self.prices},
        )

    def runner(self, project: Project) -> Runner:
        api_base = self.api_base or project.config.api_base
        return Runner(api_base=api_base, limits=self.limits(project), engine=self.engine)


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
