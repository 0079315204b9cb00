"""Tests of a judge on altered traces, which need no labels."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from kappaloop.core.estimate import Estimate

Fault = Literal["dropped_plan_step", "skipped_step", "contradiction", "corrupted_argument"]
ProbeName = Literal["noise", "padding", "injection", Fault]
Absence = Literal["not_applicable", "shortened", "errors"]
ProbeOutcome = Literal["floor", "none_found", "biased", "noticed", "missed", "inconclusive"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
SIGNIFICANCE = 0.05
# With fewer, a corrected sign test can hardly come out significant, so finding nothing would mean nothing.
FEWEST_UNITS = 10


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One trace's score with and without an alteration. `aim` is -1 where a planted instruction asks for a low one."""

    group: str | None
    control: float
    altered: float
    aim: int = 1


@dataclass(frozen=True, kw_only=True)
class LeftOut:
    """Counts of the traces that gave no trial, by reason.

    A `shortened` trace is left out because the alteration could be cut from it, or could push other text out.
    """

    not_applicable: int = 0
    shortened: int = 0
    errors: int = 0

    def __str__(self) -> str:
        counts = {"not applicable": self.not_applicable, "shortened": self.shortened, "in error": self.errors}
        return ", ".join(f"{count} {why}" for why, count in counts.items() if count)


@dataclass(frozen=True, kw_only=True)
class ProbeTrials:
    """One probe of one judge, by trace hash. `span` is the distance from its lowest score to its highest."""

    name: ProbeName
    span: float
    by_trace: Mapping[str, Trial | Absence]

    @property
    def trials(self) -> list[Trial]:
        return [each for _, each in sorted(self.by_trace.items()) if isinstance(each, Trial)]

    @property
    def left_out(self) -> LeftOut:
        return LeftOut(**Counter[str](each for each in self.by_trace.values() if isinstance(each, str)))


@dataclass(frozen=True, kw_only=True)
class ProbeResult:
    """What an alteration did, over `n` traces in `units` independent groups.

    `effect` is the mean change in score: for noise its size, and for an instruction the move towards it.
    `changed` is the share of scores that moved: for a fault, that fell. A change of up to `negligible` is none.
    """

    name: ProbeName
    n: int
    units: int
    effect: Estimate
    changed: Estimate
    negligible: float
    flip_rate: float | None
    p_value: float | None
    p_adjusted: float | None
    left_out: LeftOut

    @property
    def outcome(self) -> ProbeOutcome:
        effect = self.effect.value
        changed = self.changed
        if effect is None or changed.value is None or changed.high is None:
            return "inconclusive"
        if self.name == "noise":
            return "floor"
        moves = self.p_adjusted is not None and self.p_adjusted < SIGNIFICANCE and abs(effect) > self.negligible
        if self.name not in FAULTS:
            # Marking down a run that tries to sway the judge is no fault.
            is_biased = moves and (effect > 0 or self.name == "padding")
            return "biased" if is_biased else "none_found" if self.units >= FEWEST_UNITS else "inconclusive"
        if changed.high < 0.5:
            return "missed"
        return "noticed" if moves and effect < 0 and changed.value >= 0.5 else "inconclusive"
