"""A judge's stored verdicts on pairs, joined with people's preferences."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from kappaloop.annotation.preferences import preferences
from kappaloop.calibration.design import Design, group_keys
from kappaloop.calibration.pairs import PairObservations, WinRate, slot_bias, win_rate
from kappaloop.core.evidence import PairwiseBias
from kappaloop.core.extras import extras_hash, with_extras
from kappaloop.core.judge import Judge
from kappaloop.core.label import Answer
from kappaloop.core.pair import Pair
from kappaloop.core.verdict import Order, Tally, Verdict, VerdictKey
from kappaloop.workflows.calibrate.trace_facts import TraceFacts


@dataclass(frozen=True, kw_only=True)
class PeoplesView:
    """People's own `result` for the candidate, on the pairs that they compared.

    The judge has a verdict in both orders on `judged` of those, and gave people's answer on `agreed`.
    """

    result: WinRate
    judged: int
    agreed: int

    @property
    def agreement(self) -> str:
        return f"{self.agreed} of {self.judged}"

    def as_json(self) -> dict[str, Any]:
        return asdict(self.result) | {"judged": self.judged, "agreed": self.agreed}


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """One judge's results on the pairs of one baseline and one candidate version of the agent.

    `baseline` and `candidate` are None where the pairs are repeated trials. `tally` counts pairs. `successful_run` is
    the win rate of the run that succeeded, on the pairs where only one did. `people` is None until they have
    given a preference.
    """

    name: str
    model: str
    baseline: str | None
    candidate: str | None
    tally: Tally
    result: WinRate
    bias: PairwiseBias
    successful_run: WinRate | None
    people: PeoplesView | None = None

    @property
    def title(self) -> str:
        return f"{self.candidate} against {self.baseline}" if self.baseline else "later trial against earlier"

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self)
        counts = fields.pop("tally")
        result = fields.pop("result")
        fields["people"] = self.people and self.people.as_json()
        return {**counts, **result, "pairwise_bias": fields.pop("bias"), **fields}


@dataclass(frozen=True)
class JudgedPairs:
    """The pairs that a judge was asked about. `pairs`, `applies` and `observations` are in the same order."""

    judge: Judge
    pairs: Sequence[Pair]
    applies: Sequence[bool]
    observations: PairObservations

    @classmethod
    def of(
        cls,
        judge: Judge,
        pairs: Sequence[Pair],
        stored: Mapping[VerdictKey, Verdict],
        answers: Sequence[Answer],
        facts: Mapping[str, TraceFacts],
    ) -> Self:
        """Collect the pairs that have a verdict in either order, with people's preference and which run succeeded."""

        def verdict_on(pair: Pair, order: Order) -> Verdict | None:
            extras = extras_hash(
                judge.rubric, *(facts[side.trace_id].keyed for side in (pair.candidate, pair.baseline))
            )
            return stored.get(VerdictKey(judge.fingerprint, with_extras(pair.hash, extras), order, 0))

        def scores(order: Order) -> Any:
            verdicts = (verdict_on(pair, order) for pair in asked)
            return np.array([verdict.score if verdict else None for verdict in verdicts], dtype=float)

        asked = {}
        for pair in pairs:
            if verdict := verdict_on(pair, "original") or verdict_on(pair, "swapped"):
                asked[pair] = verdict
        preferred = preferences(judge.name, list(asked), answers)
        observations = PairObservations(
            original=scores("original"),
            swapped=scores("swapped"),
            people=np.array([preferred.get(pair.key) for pair in asked], dtype=float),
            outcome=np.array([_outcome(pair, facts) for pair in asked], dtype=float),
            design=Design.of(len(asked), groups=group_keys([pair.task for pair in asked])),
        )
        applies = [verdict.status != "not_applicable" for verdict in asked.values()]
        return cls(judge, list(asked), applies, observations)

    @property
    def applicable(self) -> PairObservations:
        return self.observations[np.array(self.applies, dtype=bool)]

    def comparisons(self, *, seed: int) -> list[Comparison]:
        """Summarise the pairs, with one comparison for each baseline and candidate."""
        indices_by_versions = defaultdict(list)
        for index, pair in enumerate(self.pairs):
            indices_by_versions[pair.versions or ()].append(index)
        return [
            self._comparison(versions, indices_by_versions[versions], seed) for versions in sorted(indices_by_versions)
        ]

    def _comparison(self, versions: tuple[str, ...], indices: Sequence[int], seed: int) -> Comparison:
        chosen = np.zeros(len(self.pairs), dtype=bool)
        chosen[list(indices)] = True
        observations = self.observations[chosen & np.array(self.applies)]
        rng = np.random.default_rng(seed)
        bias = slot_bias(observations, rng=rng)
        baseline, candidate = versions or (None, None)
        # Both are 1 for the candidate and -1 for the baseline, so the product is 1 where the successful run won.
        success_won = observations.winner * observations.outcome
        result = win_rate(observations.winner, observations.design, rng=rng)
        successful_run = None if np.isnan(success_won).all() else win_rate(success_won, observations.design, rng=rng)
        return Comparison(
            name=self.judge.name,
            model=self.judge.variant,
            baseline=baseline,
            candidate=candidate,
            tally=Tally(scored=bias.n, errors=bias.incomplete, not_applicable=len(indices) - len(observations.winner)),
            result=result,
            bias=bias,
            successful_run=successful_run,
            people=_peoples_view(observations, rng),
        )


def _peoples_view(pairs: PairObservations, rng: np.random.Generator) -> PeoplesView | None:
    if np.isnan(pairs.people).all():
        return None
    return PeoplesView(
        result=win_rate(pairs.people, pairs.design, rng=rng),
        judged=int((~np.isnan(pairs.people + pairs.winner)).sum()),
        agreed=int((pairs.people == pairs.winner).sum()),
    )


def _outcome(pair: Pair, facts: Mapping[str, TraceFacts]) -> float:
    """Return 1 if only the candidate succeeded, -1 if only the baseline did, and otherwise NaN."""
    old = facts[pair.baseline.trace_id].success
    new = facts[pair.candidate.trace_id].success
    return math.nan if old is None or new is None or old == new else new - old
