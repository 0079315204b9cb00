"""The share of traces that people would pass, estimated with the judge's help."""

from dataclasses import replace

import numpy as np

from kappaloop.calibration.design import Design, codes
from kappaloop.calibration.posterior import draw, observed_shares, summarise, unit_worth
from kappaloop.core.arrays import Flags, Floats, Integers
from kappaloop.core.estimate import Estimate

_METHOD = "stratified posterior"
_MOST_STRATA = 8
_FEWEST_LABELS_PER_STRATUM = 5
# Fails and passes per band, for the lower end. A stratified sample fills the rare bands, so it needs little lean.
_STRATIFIED_PRIOR = (0.25, 0.2)


def corrected_pass_rate(
    scores: Floats,
    labelled: Integers,
    human: Flags,
    *,
    population: Design | None = None,
    sample: Design | None = None,
    rng: np.random.Generator,
) -> Estimate:
    """The pass rate of the population that has `scores`, from labels on its items at `labelled`.

    Items are put in bands by score. Each band's pass rate comes from its weighted labels, and bands are
    combined by their share of the population. In a uniform sample, a band that passes no more often than
    the one below it joins that one. The interval allows for the sample's unseen strata all passing, or
    all failing.
    """
    if len(labelled) == 0:
        return Estimate(undefined="no scored item has a label")
    population = population or Design.of(len(scores))
    sample = sample or population[labelled]
    bands = _score_strata(scores, labelled)
    if not sample.is_stratified:
        bands = _rising_bands(bands[labelled], human, sample.weights)[bands]
    count = int(bands.max()) + 1
    banded = Design(bands[labelled], sample.weights, sample.groups)
    cells = human.astype(np.intp)
    within = np.bincount(banded.strata, banded.weights * human) / np.bincount(banded.strata, banded.weights)
    value = min(1.0, float(within @ observed_shares(bands, count, population)))

    # The shares are drawn too: the traces in hand are themselves a sample of what the agent does.
    priors = _priors(human, sample, count)
    if population.groups is None:
        shares = draw(lambda shares: shares, bands, count, population, rng=rng)
        rates = (draw(lambda s: s[:, :, 1], cells, 2, banded, rng=rng, by_stratum=True, prior=each) for each in priors)
        draws = [(shares * drawn).sum(axis=1) for drawn in rates]
    else:
        groups = np.concatenate([population.groups[labelled], population.groups])
        draws = [_draw_together(cells, banded, bands, population.weights, groups, each, rng) for each in priors]
    lower, upper = (summarise(value, drawn, n=len(scores), method=_METHOD) for drawn in draws)
    unseen = sample.unseen
    return replace(lower, low=max(0.0, (lower.low or 0.0) - unseen), high=min(1.0, (upper.high or 0.0) + unseen))


def _score_strata(scores: Floats, labelled: Integers) -> Integers:
    """Put each item in a band by its score, merging neighbouring bands until each holds enough labels.

    No label's value is read.
    """
    bands = codes(scores)
    if bands.max() >= _MOST_STRATA:
        edges = np.quantile(scores, np.linspace(0, 1, _MOST_STRATA + 1)[1:-1], method="inverted_cdf")
        # A score that many items share, such as a perfect one, gets a band of its own.
        edges, repeats = np.unique(edges, return_counts=True)
        bands = codes(np.searchsorted(edges, scores, "right") + np.searchsorted(edges[repeats > 1], scores, "left"))
    merged = []
    stratum = 0
    held = 0
    for labels in np.bincount(bands[labelled], minlength=bands.max() + 1):
        merged.append(stratum)
        held += labels
        if held >= _FEWEST_LABELS_PER_STRATUM:
            stratum = stratum + 1
            held = 0
    return np.minimum(merged, max(stratum - 1, 0))[bands]


def _rising_bands(bands: Integers, human: Flags, weights: Floats) -> Integers:
    """Each band's new number, once neighbours are pooled until the pass rate rises with the score.

    This is isotonic regression. Differences that run against the score are mostly noise, and a band for
    each would make the labels look less varied than they are.
    """
    pools: list[tuple[float, float, int]] = []
    for passes, total in zip(np.bincount(bands, weights * human), np.bincount(bands, weights), strict=True):
        members = 1
        while pools and passes * pools[-1][1] <= pools[-1][0] * total:
            below = pools.pop()
            passes = passes + below[0]
            total = total + below[1]
            members = members + below[2]
        pools.append((passes, total, members))
    return np.repeat(np.arange(len(pools)), [members for _, _, members in pools])


def _priors(human: Flags, sample: Design, band_count: int) -> tuple[Floats, Floats]:
    """The prior counts of fails and passes in each band: one pair for the interval's lower end, one for its upper."""
    if sample.is_stratified:
        return np.array(_STRATIFIED_PRIOR), np.array(_STRATIFIED_PRIOR[::-1])
    # Laplace's one fail and one pass, spread over the bands. The one that pulls an end inwards is kept to half
    # the labels of its kind, or a rate near 0 or 1 would be ruled out by the prior alone.
    inward_pass, inward_fail = np.minimum(1, np.array([human.sum(), (~human).sum()]) / 2)
    if sample.groups is not None:
        # A whole unseen group would pull too far.
        inward_pass = inward_fail = 0
    return np.array([1, inward_pass]) / band_count, np.array([inward_fail, 1]) / band_count


def _draw_together(
    cells: Integers,
    sample: Design,
    bands: Integers,
    weights: Floats,
    groups: Integers,
    prior: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Draw the pass rate with one weight per group for both its labels and its share of each band.

    A good group both scores high and passes often at a given score, so separate draws would vary too little.
    `groups` lists the sample's items and then the population's, which is drawn as one more stratum.
    """
    count = int(bands.max()) + 1
    strata = np.concatenate([sample.strata, np.full(len(bands), count)])
    both = Design(strata, np.concatenate([sample.weights, weights]), groups)
    priors = np.zeros((count + 1, max(count, 2)))
    priors[:count, :2] = prior
    return draw(
        lambda shares: (shares[:, :count, 1] * shares[:, count, :count]).sum(axis=1),
        np.concatenate([cells, bands]),
        priors.shape[1],
        both,
        rng=rng,
        by_stratum=True,
        prior=priors,
        worth=unit_worth(sample),
    )
