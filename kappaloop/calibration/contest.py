"""A new version of a judge against the present one: fitted on some labels, and tested on the others."""

from dataclasses import dataclass

import numpy as np

from kappaloop.calibration.agreement import cohen_kappa, kappa_difference, weighted_kappa_value
from kappaloop.calibration.evidence import Observations
from kappaloop.calibration.sufficiency import labels_lacking
from kappaloop.calibration.threshold import fit_threshold
from kappaloop.core.arrays import Flags, Floats
from kappaloop.core.estimate import Estimate

_TAIL = 0.025
_MOST_LOST = 0.05


@dataclass(frozen=True, kw_only=True)
class Gain:
    """How a new version of a judge compares with the present one on the held-out labels.

    `before` and `after` are kappas. `errors` counts the held-out traces for which the new version gave no score.
    """

    before: Estimate
    after: Estimate
    difference: Estimate
    errors: int
    is_supported: bool
    reason: str


@dataclass(frozen=True)
class Contest:
    """Tests new versions of a judge against the present one, on labels split into two halves.

    `observations` holds the present version's scores. The two masks mark labelled items, and share no group.
    """

    observations: Observations
    training: Flags
    held_out: Flags

    def shortfall(self) -> str | None:
        """Why the labels are too few, or None if they are enough. Each half must have both passes and fails."""
        items, design = self.observations.sample(self.training | self.held_out)
        passes = [self.observations.human[half] == 1 for half in (self.training, self.held_out)]
        rarest = min(int(each.sum()) for half in passes for each in (half, ~half))
        return labels_lacking("Improving a judge", len(items), 2 * rarest, design.independent_units)

    def threshold(self, scores: Floats) -> float:
        items, design = self.observations.sample(self.training & ~np.isnan(scores))
        level = self.observations.pass_level or 0.0
        fitted = fit_threshold(scores[items], self.observations.human[items] == 1, design.weights, prefer=level)
        return level if fitted is None else fitted

    def training_kappa(self, scores: Floats) -> float | None:
        items, design = self.observations.sample(self.training & ~np.isnan(scores))
        return weighted_kappa_value(
            self.observations.human[items] == 1, scores[items] >= self.threshold(scores), design.weights
        )

    def gain(self, scores: Floats, *, tries: int, rng: np.random.Generator) -> Gain:
        """Compare a new version's `scores` with the present version's, on the held-out labels.

        `tries` is the number of versions that have been tested on those labels. The allowed chance of a false gain is
        divided among them.
        """
        items, design = self.observations.sample(self.held_out & ~np.isnan(scores))
        human = self.observations.human[items] == 1
        errors = int(self.held_out.sum()) - len(items)
        old, new = (each[items] >= self.threshold(each) for each in (self.observations.scores, scores))
        before, after = (cohen_kappa(human, each, scale=(0, 1), design=design, rng=rng) for each in (old, new))
        difference = kappa_difference(human, old, new, design=design, tail=_TAIL / tries, rng=rng)
        objections = {
            f"The new version gave no score for {errors} held-out traces. Run it again to retry them.": errors
            > _MOST_LOST * self.held_out.sum(),
            "The held-out labels do not show a gain.": (difference.low or 0) <= 0,
            "The new version may be no better than chance.": (after.low or 0) <= 0,
        }
        objection = next((text for text, holds in objections.items() if holds), None)
        return Gain(
            before=before,
            after=after,
            difference=difference,
            errors=errors,
            is_supported=objection is None,
            reason=objection or "The held-out labels show a gain.",
        )
