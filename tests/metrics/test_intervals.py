import numpy as np
import pytest
from scipy import stats

from kappaloop.metrics.intervals import mean_of, quantile_of

REPETITIONS = 1000


def coverage(truth, estimate):
    rng = np.random.default_rng(0)
    found = [estimate(rng) for _ in range(REPETITIONS)]
    return np.mean([each.low <= truth <= each.high for each in found if each.low is not None])


def plain(values, ceiling=None):
    return mean_of(np.asarray(values, float), np.ones(len(values)), np.arange(len(values)), ceiling=ceiling)


@pytest.mark.parametrize(("passes", "count"), [(0, 1), (0, 20), (1, 20), (13, 30), (200, 200)])
def test_passes_and_fails_get_clopper_and_pearsons_interval(passes, count):
    found = plain(np.arange(count) < passes, ceiling=1)
    assert (found.low, found.high) == pytest.approx(tuple(stats.binomtest(passes, count).proportion_ci()))


def test_amounts_with_no_skew_get_students_interval():
    values = [8, 9, 10, 11, 12]
    found = plain(values)
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_few_or_equal_amounts_claim_no_certainty():
    assert (plain([3]).value, plain([3]).low, str(plain([3]))[:6]) == (3, None, "3.00 (")
    assert plain([0] * 50).low == 0 < plain([0] * 50).high < plain([0] * 5).high
    assert quantile_of(np.arange(71.0), np.arange(71), 0.95).note == "an interval takes 72 runs or groups"


@pytest.mark.parametrize("groups", [10, 50])
def test_shares_cover_with_rare_zeros_groups_and_unequal_runs(groups):
    def rare_zeros(rng):
        return plain(rng.uniform(0.9, 1, groups) * (rng.random(groups) > 0.05), ceiling=1)

    def loops_in_tasks(rng):
        task = np.repeat(np.arange(groups), 4)
        calls = rng.geometric(0.15, groups)[task]
        return mean_of(rng.binomial(calls, rng.beta(0.5, 2, groups)[task]), calls, task, ceiling=1)

    assert coverage(0.95**2, rare_zeros) >= 0.94
    assert coverage(0.2, loops_in_tasks) >= 0.94


@pytest.mark.parametrize("count", [30, 200])
def test_amounts_cover_with_a_long_tail(count):
    def cost_per_success(rng):
        return mean_of(rng.lognormal(size=count), 1.0 * (rng.random(count) < 0.6), np.arange(count), ceiling=None)

    assert coverage(np.exp(0.5), lambda rng: plain(rng.lognormal(size=count))) >= (0.91 if count == 30 else 0.93)
    assert coverage(0.1, lambda rng: plain(rng.poisson(0.1, count))) >= 0.93
    assert coverage(np.exp(0.5) / 0.6, cost_per_success) >= 0.92


@pytest.mark.parametrize(("share", "runs"), [(0.5, 20), (0.95, 100)])
def test_quantiles_cover_when_a_runs_steps_are_alike(share, runs):
    def latency(rng):
        run = np.repeat(np.arange(runs), 5)
        return quantile_of(np.exp(0.8 * rng.normal(size=runs)[run] + 0.6 * rng.normal(size=len(run))), run, share)

    assert coverage(np.exp(stats.norm.ppf(share)), latency) >= 0.94
