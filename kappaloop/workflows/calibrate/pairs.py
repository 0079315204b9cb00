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
from kappaloop.core.judge import Judge
from kappaloop.core.label import Answer
from kappaloop.core.pair import Pair
from kappaloop.core.verdict import Order, Tally, Verdict, VerdictKey
from kappaloop.workflows.calibrate.trace_facts import TraceFacts


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """One judge on the pairs of one baseline and candidate, which are None for trials. `tally` counts pairs.

    `successful_run` is the win rate of the run that succeeded, on the pairs where only one did.
    """

    name: str
    model: str
    baseline: str | None
    candidate: str | None
    tally: Tally
    result: WinRate
    bias: PairwiseBias
    successful_run: WinRate | None

    @property
    def title(self) -> str:
        return f"{self.candidate} against {self.baseline}" if self.baseline else "later trial against earlier"

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self)
        counts = fields.pop("tally")
        result = fields.pop("result")
        return {**counts, **result, "pairwise_bias": fields.pop("bias"), **fields}


@dataclass(frozen=True)
class JudgedPairs:
    """The pairs that a judge was asked about, in the order of `seen`."""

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
        def verdict(pair: Pair, order: Order) -> Verdict | None:
            return stored.get(VerdictKey(judge.fingerprint, pair.hash, order, 0))

        def scores(order: Order) -> Any:
            return np.array([found.score if (found := verdict(pair, order)) else None for pair in asked], dtype=float)

        asked = {pair: found for pair in pairs if (found := verdict(pair, "original") or verdict(pair, "swapped"))}
        preferred = preferences(judge.name, list(asked), answers)
        observations = PairObservations(
            original=scores("original"),
            swapped=scores("swapped"),
            people=np.array([preferred.get(pair.key) for pair in asked], dtype=float),
            outcome=np.array([_outcome(pair, facts) for pair in asked], dtype=float),
            design=Design.of(len(asked), groups=group_keys([pair.task for pair in asked])),
        )
        return cls(judge, list(asked), [found.status != "not_applicable" for found in asked.values()], observations)

    @property
    def applicable(self) -> PairObservations:
        return self.observations[np.array(self.applies, dtype=bool)]

    def comparisons(self, *, seed: int) -> list[Comparison]:
        members = defaultdict(list)
        for index, pair in enumerate(self.pairs):
            members[pair.versions or ()].append(index)
        return [self._comparison(versions, members[versions], seed) for versions in sorted(members)]

    def _comparison(self, versions: tuple[str, ...], indices: Sequence[int], seed: int) -> Comparison:
        chosen = np.zeros(len(self.pairs), dtype=bool)
        chosen[list(indices)] = True
        observations = self.observations[chosen & np.array(self.applies)]
        rng = np.random.default_rng(seed)
        bias = slot_bias(observations, rng=rng)
        baseline, candidate = versions or (None, None)
        against_outcome = observations.winner * observations.outcome
        return Comparison(
            name=self.judge.name,
            model=self.judge.variant,
            baseline=baseline,
            candidate=candidate,
            tally=Tally(scored=bias.n, errors=bias.incomplete, not_applicable=len(indices) - len(observations.winner)),
            result=win_rate(observations.winner, observations.design, rng=rng),
            bias=bias,
            successful_run=None
            if np.isnan(against_outcome).all()
            else win_rate(against_outcome, observations.design, rng=rng),
        )


def _outcome(pair: Pair, facts: Mapping[str, TraceFacts]) -> float:
    old = facts[pair.baseline.trace_id].success
    new = facts[pair.candidate.trace_id].success
    return math.nan if old is None or new is None or old == new else new - old
