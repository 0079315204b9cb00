"""Judges measured side by side, whether their scores come from the store or from a table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from kappaloop.calibration.evidence import Observations, measure
from kappaloop.calibration.findings import adjust_for_family
from kappaloop.calibration.pairs import pairwise_kappa, slot_bias
from kappaloop.calibration.probes import probe_result
from kappaloop.calibration.self_preference import self_preference
from kappaloop.calibration.slices import Slice, VersionRate, kappa_by_slice, pass_rate_by_version, unsampled_versions
from kappaloop.calibration.trust import decide
from kappaloop.core.arrays import Floats
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Decision, Evidence
from kappaloop.core.judge import Judge
from kappaloop.core.label import Label
from kappaloop.core.panel import Escalation, Offer, Panel
from kappaloop.core.probe import ProbeTrials
from kappaloop.core.threshold_rule import ThresholdRule
from kappaloop.core.verdict import Tally, Verdict
from kappaloop.workflows.calibrate.pairs import Comparison, JudgedPairs

UNIFORM_SAMPLE = (
    "The labels are not a recorded sample, so they are taken as a uniform random one. "
    "If the labelled items were picked for a reason, these figures do not hold."
)


@dataclass(frozen=True, kw_only=True)
class PanelFacts:
    """Prices are in dollars per 1,000 items, or else in calls per item."""

    panel: Panel
    in_dollars: bool
    offers: Sequence[Offer] = ()
    escalation: Escalation | None = None

    def as_json(self) -> dict[str, Any]:
        return {
            "members": self.panel.names,
            "stages": [stage.model_dump(mode="json") for stage in self.panel.stages],
            "price_unit": "dollars per 1,000" if self.in_dollars else "calls",
            "by_price": list(map(asdict, self.offers)),
            "escalation": self.escalation and asdict(self.escalation),
        }


@dataclass(frozen=True, kw_only=True)
class JudgeScores:
    """A judge to be measured. `judge` is None for scores that another tool made, and for a `panel`.

    `sample` is the number of the recorded sample that its labels come from, if they do. `slices`, `versions`,
    `is_own` (made by the judge's own model) and `verdicts` have an entry for each item of the observations.
    """

    name: str
    observations: Observations
    tally: Tally
    judge: Judge | None = None
    sample: int | None = None
    cost_per_1000: float | None = None
    notes: tuple[str, ...] = ()
    slices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    versions: Sequence[str] = ()
    is_own: Floats | None = None
    verdicts: Sequence[Verdict] = ()
    labels: Mapping[str, Sequence[Label]] = field(default_factory=dict)
    pairs: JudgedPairs | None = None
    probes: Sequence[ProbeTrials] = ()
    panel: PanelFacts | None = None
    # What a panel of swept judges shows in place of a model.
    variant: str | None = None


@dataclass(frozen=True)
class Assessment:
    judged: JudgeScores
    evidence: Evidence
    decision: Decision
    seed: int = 0
    kappa_change_by_fusing: Estimate | None = None

    @cached_property
    def slices(self) -> list[Slice]:
        observations = self.judged.observations
        rng = np.random.default_rng(self.seed)
        return [
            each
            for key, values in (self.judged.slices.items() if self.evidence.n else ())
            for each in kappa_by_slice(observations, key, values, self.evidence.threshold, rng=rng)
        ]

    @cached_property
    def versions(self) -> list[VersionRate]:
        judged = self.judged
        rng = np.random.default_rng(self.seed)
        in_error = np.isnan(judged.observations.scores)
        if judged.verdicts:
            in_error = np.array([verdict.status == "error" for verdict in judged.verdicts], dtype=bool)
        return pass_rate_by_version(judged.observations, judged.versions, self.evidence, in_error, rng=rng)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return self.judged.pairs.comparisons(seed=self.seed) if self.judged.pairs else []

    @property
    def model(self) -> str | None:
        """As it is shown, with a mark if the judge is fused."""
        return self.judged.judge.variant if self.judged.judge else self.judged.variant

    @property
    def key(self) -> tuple[str, str | None]:
        return self.judged.name, self.model

    @property
    def merit(self) -> tuple[bool, float]:
        """Trust, then kappa. Findings do not count, or a model would gain by not being probed."""
        kappa = self.evidence.kappa.value
        return self.decision.trust == "trusted", -math.inf if kappa is None else kappa

    @property
    def title(self) -> str:
        """What tells this from its rivals: the model, or the column of a table."""
        return self.model or self.judged.name

    def as_json(self) -> dict[str, Any]:
        judged = self.judged
        return {
            "name": judged.name,
            "model": judged.judge.model if judged.judge else judged.variant,
            "fused": bool(judged.judge and judged.judge.fused),
            "fingerprint": judged.judge and judged.judge.fingerprint,
            **asdict(self.decision),
            **asdict(self.evidence),
            **asdict(judged.tally),
            "probes": [{**asdict(probe), "outcome": probe.outcome} for probe in self.evidence.probes],
            "slices": list(map(asdict, self.slices)),
            "agent_versions": list(map(asdict, self.versions)),
            "comparisons": [each.as_json() for each in self.comparisons],
            "sample": judged.sample,
            "cost_per_1000": judged.cost_per_1000,
            "kappa_change_by_fusing": self.kappa_change_by_fusing and asdict(self.kappa_change_by_fusing),
            "panel": judged.panel and judged.panel.as_json(),
            "notes": list(judged.notes),
        }


@dataclass(frozen=True)
class Choice:
    """The pick among rivals for one question. `file` is where the best was written, if it was.

    `note` says how it was picked, and `lack` why there is no panel where one was asked for.
    """

    name: str
    rivals: int
    best: Assessment | None
    cheapest_trusted: Assessment | None
    file: str | None = None
    note: str = ""
    lack: str = ""


@dataclass(frozen=True)
class CalibrationReport:
    assessments: list[Assessment]
    choices: list[Choice]
    notes: list[str]

    @classmethod
    def of(cls, assessments: list[Assessment], choices: list[Choice]) -> Self:
        """Report these, and say what is assumed of labels that were not drawn here."""
        labelled = [each.judged for each in assessments if each.evidence.n]
        assumed = list(dict.fromkeys(each.name for each in labelled if each.sample is None))
        note = UNIFORM_SAMPLE
        if any(each.sample for each in labelled):
            note = f"For {', '.join(assumed)}: {note}"
        unfitted = [f"For {each.name}: {each.lack}" for each in choices if each.lack]
        return cls(assessments, choices, [note] * bool(assumed) + unfitted)

    def as_json(self) -> dict[str, Any]:
        choices = [
            {
                "name": choice.name,
                "best": choice.best and choice.best.title,
                "cheapest_trusted": choice.cheapest_trusted and choice.cheapest_trusted.title,
                "kappa": choice.best and asdict(choice.best.evidence.kappa),
                "file": choice.file,
                "note": choice.note,
            }
            for choice in self.choices
        ]
        return {
            "judges": [each.as_json() for each in self.assessments],
            "choices": choices,
            "notes": self.notes,
        }


def assess(
    all_judged: Sequence[JudgeScores], *, kappa_bar: float, seed: int, rule: ThresholdRule | None = None
) -> list[Assessment]:
    """Measure each candidate from the same seed, so that its figures do not depend on its company."""
    all_judged = list(map(_without_unsampled_versions, all_judged))
    measured = [_evidence(judged, rule, seed) for judged in all_judged]
    return [
        Assessment(judged, evidence, decide(evidence, kappa_bar=kappa_bar), seed)
        for judged, evidence in zip(all_judged, adjust_for_family(measured), strict=True)
    ]


def _without_unsampled_versions(judged: JudgeScores) -> JudgeScores:
    """Labels on an old agent say nothing of how often a new one passes at each score."""
    absent = unsampled_versions(judged.observations, judged.versions)
    if not absent:
        return judged
    strata = -np.isin(judged.versions, absent).astype(np.intp)
    note = f"Agent versions that have no label, and so are not in the overall pass rate: {', '.join(absent)}."
    return replace(judged, observations=replace(judged.observations, strata=strata), notes=(*judged.notes, note))


def _evidence(judged: JudgeScores, rule: ThresholdRule | None, seed: int) -> Evidence:
    observations = judged.observations
    stream = partial(np.random.default_rng, seed)
    evidence = measure(observations, rule=rule, rng=stream())
    probes = tuple(probe_result(probe, evidence.threshold, rng=stream()) for probe in judged.probes)
    own = (
        None
        if judged.is_own is None
        else self_preference(observations, judged.is_own, evidence.threshold, rng=stream())
    )
    evidence = replace(evidence, probes=probes, self_preference=own)
    if judged.pairs is None or not any(judged.pairs.applies):
        return evidence
    pairs = judged.pairs.applicable
    return replace(
        evidence, pairwise_bias=slot_bias(pairs, rng=stream()), pairwise_kappa=pairwise_kappa(pairs, rng=stream())
    )


def choose(name: str, rivals: Sequence[Assessment]) -> Choice:
    """Only a known price can be cheapest."""
    trusted = [rival for rival in rivals if rival.decision.trust == "trusted"]
    measured = [rival for rival in rivals if rival.evidence.kappa.value is not None]
    best = max(measured, key=lambda rival: rival.merit, default=None)
    priced = [rival for rival in trusted if rival.judged.cost_per_1000 is not None]
    cheapest = min(priced, key=lambda rival: rival.judged.cost_per_1000 or 0.0, default=None)
    return Choice(name, len(rivals), best, trusted[0] if len(trusted) == 1 else cheapest)
