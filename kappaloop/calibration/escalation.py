"""A panel's threshold, and the margins within which its stages pass a run on.

They are set for the kappa to expect if the last stage's probabilities are right. That varies far less than a kappa
counted on a few labels, and can use the unlabelled runs.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from kappaloop.calibration.agreement import weighted_kappa_value
from kappaloop.calibration.threshold import threshold_below
from kappaloop.calibration.voting import rule_on
from kappaloop.core.arrays import Floats

_BUDGETS = np.linspace(0, 0.8, 41)
_PASSED_ON = np.linspace(0, 0.95, 20)
# What the cheap stage may cost in kappa.
_TOLERANCE = 0.01


@dataclass(frozen=True, kw_only=True)
class Goal:
    """What escalation aims at: the share of runs that people may get, or else the kappa to reach on the rest."""

    human_budget: float | None = None
    target_kappa: float | None = None

    def __str__(self) -> str:
        if self.target_kappa is None:
            return f"at most {100 * (self.human_budget or 0):g}% of the runs for people"
        return f"a kappa of {self.target_kappa:g}"


@dataclass(frozen=True)
class Planner:
    """Chooses a panel's threshold, and the margin within which each of its stages is unsure.

    `odds` has each stage's log-odds on the runs that the last stage scores.
    """

    odds: list[Floats]
    threshold: float

    @classmethod
    def of(cls, odds: list[Floats]) -> Self:
        scored = ~np.isnan(odds[-1])
        return cls([each[scored] for each in odds], _best_threshold(expit(odds[-1][scored])))

    def margins(self, goal: Goal) -> list[float]:
        """The margin of each stage that meets the goal.

        A first stage decides as many runs as it can while kappa stays within the tolerance. If it can decide none, its
        margin is infinite.
        """
        first, last = (np.nan_to_num(np.abs(self.odds[at] - logit(self.threshold))) for at in (0, -1))
        alone = [math.inf] * (len(self.odds) - 1)
        if goal.target_kappa is None:
            alone.append(_margin(last, goal.human_budget or 0))
        else:
            wanted = goal.target_kappa + _TOLERANCE * len(alone)
            kappas = {margin: self._kappa([*alone, margin]) for margin in (_margin(last, each) for each in _BUDGETS)}
            alone.append(
                next((m for m, kappa in kappas.items() if kappa >= wanted), max(kappas, key=kappas.__getitem__))
            )
        floor = min(goal.target_kappa or 1, self._kappa(alone) - _TOLERANCE)
        for margin in dict.fromkeys(_margin(first, share) for share in _PASSED_ON) if len(alone) > 1 else ():
            # What the first stage decides leaves more of the budget for the rest.
            rest = (
                alone[-1]
                if goal.target_kappa
                else _margin(np.where(first < margin, last, last.max()), goal.human_budget or 0)
            )
            if self._kappa([margin, rest]) >= floor:
                return [margin, rest]
        return alone

    def _kappa(self, margins: list[float]) -> float:
        ruling = rule_on(self.odds, margins, self.threshold)
        passed = ruling.probability >= self.threshold
        return weighted_kappa_value(expit(self.odds[-1]), passed, ruling.is_sure.astype(float)) or 0.0


def _margin(distances: Floats, share: float) -> float:
    """The widest margin that holds at most this share of the distances from the threshold.

    It lies between two distances, so rounding cannot move a run to the other side.
    """
    if not len(distances):
        return 0.0
    sure = np.sort(distances)[min(int(share * len(distances) + 1e-9), len(distances) - 1)]
    closer = distances[distances < sure - 1e-9]
    return float((sure + closer.max()) / 2) if len(closer) else 0.0


def _best_threshold(chances: Floats) -> float:
    values, counts = np.unique(chances.round(9), return_counts=True)
    if len(values) < 2:
        return 0.5
    passing, both = (np.cumsum(each[::-1])[::-1][1:] / len(chances) for each in (counts, counts * values))
    people = chances.mean()
    kappas = 2 * (both - people * passing) / (people + passing - 2 * people * passing)
    return threshold_below(values, int(kappas.argmax()) + 1, prefer=0.5)
