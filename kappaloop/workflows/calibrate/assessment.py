"""Measuring judges side by side and picking the best, whether their scores come from the store or from a table."""

import math
from collections.abc import Callable, Mapping, Sequence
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
from kappaloop.calibration.version_labels import labels_by_version
from kappaloop.core.arrays import Floats
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Decision, Evidence
from kappaloop.core.judge import Judge
from kappaloop.core.label import Label
from kappaloop.core.notes import NO_VALUE
from kappaloop.core.panel import Escalation, Offer, Panel
from kappaloop.core.probe import ProbeTrials
from kappaloop.core.standing import Standing
from kappaloop.core.threshold_rule import ThresholdRule
from kappaloop.core.verdict import Tally, Verdict
from kappaloop.core.version_labels import VersionLabels, with_fresh
from kappaloop.workflows.calibrate.pairs import Comparison, JudgedPairs
from kappaloop.workflows.held_out import REVEALED, SHOWN
from kappaloop.workflows.label_pool import OTHER_QUESTION, VersionSample

UNIFORM_SAMPLE = (
    "The labels are not a recorded sample, so they are taken as a uniform random one. "
    "If the labelled items were picked for a reason, these figures do not hold."
)
_FRESH_LABELS = (
    "This version needs fresh labels, on runs and groups that had none. Sweep new runs, if need be, and draw a sample."
)


@dataclass(frozen=True, kw_only=True)
class PanelFacts:
    """What a report shows about a panel: its members, the best members at each price, and what it leaves to people.

    Prices are in dollars per 1,000 items if `in_dollars` is true, and otherwise in model calls per item.
    """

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
    """One judge's scores and the labels to measure them against.

    `judge` is None for scores that another tool made, and for a `panel`. `sample` is the number of the recorded sample
    that the labels come from, if they come from one.

    `slices`, `versions`, `is_own` (whether the judge's own model made the run) and `verdicts` have an entry for each
    item of `observations`. `version_samples` count towards their agent versions' pass rates. If one of them is the
    `sample`, `sample_version` names its version.

    `attempt` is its place among the versions measured on these labels. `corrected` and `corrected_labels` stand beside
    `observations` and `labels`, if any label was given after a look at a verdict.
    """

    name: str
    observations: Observations
    tally: Tally
    judge: Judge | None = None
    sample: int | None = None
    sample_version: str | None = None
    version_samples: Sequence[VersionSample] = ()
    cost_per_1000: float | None = None
    notes: tuple[str, ...] = ()
    # Those of `notes` that count the labelled items on which this judge had an error or did not apply. A panel does
    # not repeat them, since its other members may score those items.
    notes_on_unscored: tuple[str, ...] = ()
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
    attempt: int = 1
    corrected: Observations | None = None
    corrected_labels: Mapping[str, Sequence[Label]] | None = None

    @property
    def latest_labels(self) -> Mapping[str, Sequence[Label]]:
        """Each trace's labels as they now stand, blind or not."""
        return self.labels if self.corrected_labels is None else self.corrected_labels

    @property
    def notes_on_spent_labels(self) -> list[str]:
        return [note for note in self.notes if note.startswith((SHOWN, REVEALED))]

    @property
    def error_share(self) -> float:
        """The share of its verdicts that are errors. In a table a blank may just be unasked, so labelled rows count."""
        if self.verdicts:
            return self.tally.errors / max(self.tally.errors + self.tally.scored, 1)
        lacks_score = np.isnan(self.observations.scores[~np.isnan(self.observations.human)])
        return float(lacks_score.mean()) if len(lacks_score) else 0.0


@dataclass(frozen=True)
class Assessment:
    """One judge as measured: its scores, the figures computed from them, and the decision on whether to trust it.

    `has_changed` says that the monitor has since found its model answering differently.
    """

    judged: JudgeScores
    evidence: Evidence
    decision: Decision
    seed: int = 0
    kappa_change_by_fusing: Estimate | None = None
    has_changed: bool = False

    @property
    def standing(self) -> Standing:
        return Standing.of(self.decision, self.evidence, has_changed=self.has_changed)

    @cached_property
    def version_labels(self) -> tuple[VersionLabels, ...]:
        """Its labels by agent version: those that it was measured on, and the fresh samples."""
        judged = self.judged
        threshold = self.evidence.threshold
        if threshold is None:
            return ()
        versions = [None if name == NO_VALUE else name for name in judged.versions]
        known = [] if judged.sample_version else labels_by_version(judged.observations, versions, threshold)
        scores = zip(judged.verdicts, judged.observations.scores.tolist(), strict=False)
        decisions = {verdict.trace_id: score >= threshold for verdict, score in scores if not math.isnan(score)}
        return with_fresh(known, filter(None, (sample.counted(decisions) for sample in judged.version_samples)))

    @cached_property
    def slices(self) -> list[Slice]:
        """Kappa for each value of each slicing key. Empty if there are no labels."""
        if not self.evidence.n:
            return []
        observations = self.judged.observations
        rng = np.random.default_rng(self.seed)
        return [
            each
            for key, values in self.judged.slices.items()
            for each in kappa_by_slice(observations, key, values, self.evidence.threshold, rng=rng)
        ]

    @cached_property
    def versions(self) -> list[VersionRate]:
        """The pass rate of each version of the agent."""
        judged = self.judged
        rng = np.random.default_rng(self.seed)
        in_error = np.isnan(judged.observations.scores)
        if judged.verdicts:
            in_error = np.array([verdict.status == "error" for verdict in judged.verdicts], dtype=bool)
        samples = self.version_labels if judged.versions else ()
        return pass_rate_by_version(
            judged.observations, judged.versions, self.evidence.threshold, samples, in_error, rng=rng
        )

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return self.judged.pairs.comparisons(seed=self.seed) if self.judged.pairs else []

    @property
    def model(self) -> str | None:
        """The model's name as it is shown, with a mark if the judge is fused."""
        return self.judged.judge.variant if self.judged.judge else self.judged.variant

    @property
    def is_pass_or_fail(self) -> bool:
        """Whether it answers on two levels and passes on the upper one, so that it has no threshold to speak of."""
        judge = self.judged.judge
        levels = judge.rubric.scale if judge else (0, 1)
        scores = self.judged.observations.scores
        if self.judged.panel or self.evidence.threshold_choice or len(levels) > 2:
            return False
        return self.evidence.threshold == levels[1] and bool(np.isin(scores[~np.isnan(scores)], levels).all())

    @property
    def key(self) -> tuple[str, str | None]:
        return self.judged.name, self.model

    @property
    def heading(self) -> str:
        return " on ".join(filter(None, self.key))

    @property
    def merit(self) -> tuple[bool, int, float]:
        """A sort key that ranks rivals by trust, then by their uses, then by kappa.

        Findings do not count, or a model would gain by not being probed.
        """
        kappa = self.evidence.kappa.value
        is_trusted = self.decision.trust == "trusted"
        return is_trusted, 0 if is_trusted else len(self.decision.uses), -math.inf if kappa is None else kappa

    @property
    def title(self) -> str:
        """The name that tells this judge from its rivals: its model, or its column in a table."""
        return self.model or self.judged.name

    def as_json(self) -> dict[str, Any]:
        judged = self.judged
        return {
            "name": judged.name,
            "model": judged.judge.model if judged.judge else judged.variant,
            "fused": bool(judged.judge and judged.judge.fused),
            "fingerprint": judged.judge and judged.judge.fingerprint,
            **asdict(self.decision),
            **self.standing.as_json(),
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
    """The pick among rivals, which are judges that answer the same question.

    `lead` speaks for the question: it is the best, or if none could be measured, the one with the most labels. `note`
    says how it was picked, and `lack` why there is no panel or vote, if one was asked for. `file` is where it was
    written, if it was. `file_warning` says how the file that is there differs from it. `in_file` is the
    standing of that file, if it holds more than was measured here. `confirmed` names the versions that it confirms.
    `saved_model` is the model in the file, if there is one.
    """

    name: str
    rivals: Sequence[Assessment]
    best: Assessment | None
    cheapest_trusted: Assessment | None
    file: str | None = None
    note: str = ""
    lack: str = ""
    file_warning: str = ""
    in_file: Standing | None = None
    confirmed: Sequence[str] = ()
    saved_model: str | None = None

    @property
    def lead(self) -> Assessment:
        return self.best or max(self.rivals, key=lambda rival: rival.evidence.n)

    @property
    def in_use(self) -> Assessment:
        """The rival that the calibration file holds, or else the lead."""
        return next((rival for rival in self.rivals if rival.model and rival.model == self.saved_model), self.lead)

    @property
    def standings(self) -> dict[str, Standing]:
        if self.in_file:
            return {f"{self.name}, as saved,": self.in_file}
        return {each.heading: each.standing for each in ([self.in_use] if self.lead.model else self.rivals)}

    def with_each(self, change: Callable[[Assessment], Assessment]) -> Self:
        """The same pick, with a change made to every rival."""
        best, cheapest = (each and change(each) for each in (self.best, self.cheapest_trusted))
        return replace(self, rivals=list(map(change, self.rivals)), best=best, cheapest_trusted=cheapest)


@dataclass(frozen=True)
class CalibrationReport:
    """The result of a calibration: every judge as measured, and the choice for each question."""

    assessments: list[Assessment]
    choices: list[Choice]
    notes: list[str]

    @classmethod
    def of(cls, choices: list[Choice]) -> Self:
        """Build the report, noting any labels that are assumed to be random and any panel that could not be fitted."""
        assessments = [rival for choice in choices for rival in choice.rivals]
        labelled = [each.judged for each in assessments if each.evidence.n]
        without_sample = list(dict.fromkeys(each.name for each in labelled if each.sample is None))
        notes = []
        if without_sample:
            is_mixed = any(each.sample for each in labelled)
            notes.append(f"For {', '.join(without_sample)}: {UNIFORM_SAMPLE}" if is_mixed else UNIFORM_SAMPLE)
        notes += [f"For {choice.name}: {choice.lack}" for choice in choices if choice.lack]
        return cls(assessments, choices, notes)

    @property
    def standings(self) -> dict[str, Standing]:
        """What each judge can be used for now, under its name. Each column of a table is a judge."""
        return {name: standing for choice in self.choices for name, standing in choice.standings.items()}

    @property
    def warnings(self) -> list[str]:
        return [choice.file_warning for choice in self.choices if choice.file_warning]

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
            "notes": [*self.notes, *self.warnings],
        }


def assess(
    all_judged: Sequence[JudgeScores], *, kappa_bar: float, seed: int, rule: ThresholdRule | None = None
) -> list[Assessment]:
    """Measure each judge against its labels, and decide whether to trust it.

    Each starts from the same seed, so that its estimates do not depend on which other judges are measured with it.
    """
    all_judged = list(map(_without_unsampled_versions, all_judged))
    measured = [_evidence(judged, rule, seed) for judged in all_judged]
    return [
        Assessment(judged, evidence, _decision(judged, evidence, kappa_bar), seed)
        for judged, evidence in zip(all_judged, adjust_for_family(measured), strict=True)
    ]


def _decision(judged: JudgeScores, evidence: Evidence, kappa_bar: float) -> Decision:
    decision = decide(evidence, kappa_bar=kappa_bar)
    set_aside = next((note for note in judged.notes if note.startswith(OTHER_QUESTION)), None)
    if set_aside and not evidence.n:
        return replace(decision, next_step=f"{set_aside} Or else label a new sample: `kappaloop sample --new`.")
    if decision.trust == "needs_more_labels" and not evidence.n and judged.notes_on_spent_labels:
        return replace(decision, reason=" ".join(judged.notes_on_spent_labels), next_step=_FRESH_LABELS)
    return decision


def _without_unsampled_versions(judged: JudgeScores) -> JudgeScores:
    """Leave out of the pass rate the agent versions that labelling passed over.

    Labels on an old agent say nothing of how often a new one passes at each score.
    """
    absent = unsampled_versions(judged.observations, judged.versions)
    if not absent:
        return judged
    strata = -np.isin(judged.versions, absent).astype(np.intp)  # Stratum -1 puts an item outside the population.
    note = f"Agent versions that have no label, and so are not in the overall pass rate: {', '.join(absent)}."
    return replace(judged, observations=replace(judged.observations, strata=strata), notes=(*judged.notes, note))


def _evidence(judged: JudgeScores, rule: ThresholdRule | None, seed: int) -> Evidence:
    observations = judged.observations
    fresh_rng = partial(np.random.default_rng, seed)
    evidence = measure(observations, rule=rule, rng=fresh_rng())
    probes = tuple(probe_result(probe, evidence.threshold, rng=fresh_rng()) for probe in judged.probes)
    own_model_bias = None
    if judged.is_own is not None:
        own_model_bias = self_preference(observations, judged.is_own, evidence.threshold, rng=fresh_rng())
    evidence = replace(
        evidence,
        probes=probes,
        self_preference=own_model_bias,
        error_share=judged.error_share,
        attempt=judged.attempt,
        kappa_with_corrections=measure(judged.corrected, rule=rule, rng=fresh_rng()).kappa
        if judged.corrected
        else None,
    )
    if judged.pairs is None or not any(judged.pairs.applies):
        return evidence
    pairs = judged.pairs.applicable
    return replace(
        evidence, pairwise_bias=slot_bias(pairs, rng=fresh_rng()), pairwise_kappa=pairwise_kappa(pairs, rng=fresh_rng())
    )


def choose(name: str, rivals: Sequence[Assessment]) -> Choice:
    """Pick the best of the rivals, and the cheapest of those that are trusted.

    If several are trusted, only one with a known price can be the cheapest.
    """
    trusted = [rival for rival in rivals if rival.decision.trust == "trusted"]
    measured = [rival for rival in rivals if rival.evidence.kappa.value is not None]
    best = max(measured, key=lambda rival: rival.merit, default=None)
    priced = [rival for rival in trusted if rival.judged.cost_per_1000 is not None]
    cheapest = min(priced, key=lambda rival: rival.judged.cost_per_1000 or 0.0, default=None)
    return Choice(name, rivals, best, trusted[0] if len(trusted) == 1 else cheapest)
