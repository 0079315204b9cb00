"""Seeded simulations: how often does a 95% interval hold the true value? `pytest -s` prints the shares."""

import numpy as np
import pytest
from scipy.stats import norm

from kappaloop.calibration.agreement import cohen_kappa
from kappaloop.calibration.design import Design
from kappaloop.calibration.evidence import Observations, measure
from kappaloop.calibration.pass_rate import corrected_pass_rate
from tests.support.coverage import TARGET, assert_covers, kappa_of

pytestmark = pytest.mark.usefixtures("fewer_draws")
TPR, TNR = 0.90, 0.85


def judged(human, rng, tpr=TPR, tnr=TNR):
    return rng.random(len(human)) < np.where(human, tpr, 1 - tnr)


@pytest.mark.parametrize("n", [30, 60, 200])
@pytest.mark.parametrize("prevalence", [0.8, 0.9, 0.95])
@pytest.mark.parametrize("kappa", [0.4, 0.8])
def test_the_kappa_interval_at_skewed_prevalence(n, prevalence, kappa):
    rng = np.random.default_rng(n)
    # These rates give both raters the same prevalence, and exactly this kappa.
    tpr, tnr = 1 - (1 - prevalence) * (1 - kappa), 1 - prevalence * (1 - kappa)
    samples = [rng.random(n) < prevalence for _ in range(1000)]
    estimates = [cohen_kappa(human, judged(human, rng, tpr, tnr), scale=(0, 1), rng=rng) for human in samples]
    assert_covers(estimates, kappa_of(prevalence, tpr, tnr), f"kappa {kappa}, n={n}, prevalence {prevalence}")


@pytest.mark.parametrize("n", [30, 60, 200])
def test_the_reported_kappa_interval_after_fitting_a_threshold(n):
    """The truth is the kappa that the shipped threshold has in the population."""
    rng, held, runs = np.random.default_rng(n), [], 300
    for _ in range(runs):
        human = rng.random(n) < 0.8
        scores = rng.normal(2.3 * human)
        observations = Observations(
            scores=scores, human=human.astype(float), at_pass_level=scores > 1, pass_level=1, population=Design.of(n)
        )
        found = measure(observations, rng=rng)
        if found.kappa.value is not None:
            truth = kappa_of(0.8, norm.sf(found.threshold - 2.3), norm.cdf(found.threshold))
            held.append(found.kappa.low <= truth <= found.kappa.high)
    print(f"\nfitted threshold, n={n}: covers {np.mean(held):.3f} of {len(held)}")
    assert np.mean(held) >= TARGET


def test_the_kappa_interval_with_grouped_items():
    rng, groups, estimates = np.random.default_rng(0), np.repeat(np.arange(40), 6), []
    for _ in range(400):
        # Most items repeat their group's outcome, as trials of one task do.
        human = rng.random(240) < 0.8
        judge, source = judged(human, rng), np.where(rng.random(240) < 0.8, groups * 6, np.arange(240))
        design = Design.of(240, groups=groups)
        estimates.append(cohen_kappa(human[source], judge[source], scale=(0, 1), design=design, rng=rng))
    assert_covers(estimates, kappa_of(0.8, TPR, TNR), "grouped kappa")


def test_the_kappa_interval_with_a_stratified_sample():
    rng, estimates = np.random.default_rng(0), []
    for _ in range(600):
        human = rng.random(5000) < 0.8
        judge = judged(human, rng)
        chosen = np.concatenate([np.flatnonzero(judge == side)[:40] for side in (False, True)])
        design = Design.of(80, strata=judge[chosen], weights=np.bincount(judge)[judge[chosen].astype(int)])
        estimates.append(cohen_kappa(human[chosen], judge[chosen], scale=(0, 1), design=design, rng=rng))
    assert_covers(estimates, kappa_of(0.8, TPR, TNR), "stratified kappa")


@pytest.mark.parametrize("prevalence", [0.8, 0.95])
def test_the_corrected_pass_rate(prevalence):
    rng, estimates = np.random.default_rng(0), []
    for _ in range(600):
        human = rng.random(2000) < prevalence
        scores = np.where(judged(human, rng), rng.integers(4, 6, 2000), rng.integers(1, 4, 2000)).astype(float)
        estimates.append(corrected_pass_rate(scores, np.arange(60), human[:60], rng=rng))
    assert_covers(estimates, prevalence, f"pass rate {prevalence}")
