"""Whether a judge is kinder to the runs of its own model than the labels warrant."""

import numpy as np

from kappaloop.calibration.design import codes
from kappaloop.calibration.evidence import Observations
from kappaloop.calibration.posterior import DRAWS, draw, observed_shares, summarise
from kappaloop.core.arrays import Floats, Integers
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import SelfPreference

_FEWEST_ON_EACH_SIDE = 10
# Half an item in each cell gives every pass rate Jeffreys's prior.
_PRIOR = 0.5


def self_preference(
    observations: Observations, is_own: Floats, threshold: float | None, *, rng: np.random.Generator
) -> SelfPreference:
    """The Mantel-Haenszel difference in the judge's pass rate, own runs minus others', within each label.

    Holding the label fixed, by level where it has one, keeps a model that really is better from looking
    favoured. `is_own` is NaN where a trace names no model.
    """
    labelled, design = observations.sample(~np.isnan(observations.human))
    named = ~np.isnan(is_own[labelled])
    items = labelled[named]
    design = design[named]
    own = is_own[items].astype(np.intp)
    label = _label_codes(observations, items)
    counts = {"own_labels": int(own.sum()), "other_labels": int((1 - own).sum())}
    sizes = np.bincount(2 * label + own, minlength=2 * (label.max(initial=0) + 1)).reshape(-1, 2)
    emphasis = sizes.prod(axis=1) / np.maximum(sizes.sum(axis=1), 1)
    if min(counts.values()) < _FEWEST_ON_EACH_SIDE:
        why = (
            f"it needs {_FEWEST_ON_EACH_SIDE} labels each on the judge's own model and on others, "
            f"and has {counts['own_labels']} and {counts['other_labels']}"
        )
        return SelfPreference(**counts, effect=Estimate(undefined=why))
    if threshold is None or not emphasis.any() or design.independent_units < 2:
        return SelfPreference(**counts, effect=Estimate(undefined="the two sides' labels allow no comparison"))

    def statistic(shares: Floats) -> Floats:
        tables = shares.reshape(-1, len(sizes), 2, 2)[:, emphasis > 0]
        passes = tables[..., 1] / tables.sum(axis=3)
        return np.average(passes[..., 1] - passes[..., 0], axis=1, weights=emphasis[emphasis > 0])

    cells = 4 * label + 2 * own + (observations.scores[items] >= threshold)
    pooled = design.pooled()
    draws = draw(statistic, cells, 2 * sizes.size, pooled, rng=rng, prior=np.full(2 * sizes.size, _PRIOR))
    effect = summarise(
        statistic(observed_shares(cells, 2 * sizes.size, pooled))[0], draws, n=len(items), method="Dirichlet interval"
    )
    against = (draws * np.sign(effect.value or 0.0) <= 0).sum()
    p_value = min(1.0, 2 * (int(against) + 1) / (DRAWS + 1))
    return SelfPreference(**counts, effect=effect, p_value=p_value, p_adjusted=p_value)


def _label_codes(observations: Observations, items: Integers) -> Integers:
    levels = codes(np.nan_to_num(observations.grades.human[items], nan=np.inf)) if observations.grades else 0
    return codes(2 * levels + observations.human[items])
