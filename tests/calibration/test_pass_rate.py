"""The corrected pass rate from a uniform sample: its bands, its ends and its width."""

import numpy as np
import pytest
from scipy.stats import beta, binom, binomtest

from kappaloop.calibration.design import Design
from kappaloop.calibration.pass_rate import corrected_pass_rate
from tests.support.coverage import assert_covers


def rate_of(*bands):
    """Each band, from the lowest score up, is its numbers of items, of labels and of passes."""
    scores = np.repeat(np.arange(len(bands), dtype=float), [size for size, _, _ in bands])
    labelled = np.flatnonzero(np.concatenate([np.arange(size) < labels for size, labels, _ in bands]))
    human = np.concatenate([np.arange(labels) < passes for _, labels, passes in bands])
    return corrected_pass_rate(scores, labelled, human, rng=np.random.default_rng(0))


def test_bands_count_by_their_size():
    assert rate_of((100, 10, 2), (300, 10, 9)).value == pytest.approx(0.25 * 0.2 + 0.75 * 0.9)


def test_bands_are_pooled_until_their_rates_rise():
    found = rate_of((100, 10, 5), (200, 10, 6), (300, 10, 1), (400, 10, 9))
    assert found.value == pytest.approx(0.6 * 12 / 30 + 0.4 * 0.9)


def test_a_judge_that_runs_against_the_labels_leaves_them_alone():
    found = rate_of((100, 20, 18), (900, 20, 6))
    assert found.value == pytest.approx(24 / 40)
    assert (found.low, found.high) == pytest.approx(beta.ppf([0.025, 0.975], 25, 17), abs=0.01)


def test_labels_that_all_agree_leave_doubt():
    passing, failing = rate_of((500, 15, 15), (500, 15, 15)), rate_of((500, 15, 0), (500, 15, 0))
    assert (passing.value, passing.high, failing.value, failing.low) == (1, 1, 0, 0)
    assert (1 - passing.low, failing.high) == pytest.approx([beta.ppf(0.975, 1, 31)] * 2, abs=0.015)


@pytest.mark.parametrize(("n", "passing", "gap"), [(60, 0.5, 0.3), (60, 0.9, 3.5), (30, 0.99, 1.5)])
@pytest.mark.slow
def test_coverage_with_continuous_scores(n, passing, gap):
    rng, estimates = np.random.default_rng(0), []
    for _ in range(600):
        human = rng.random(2000) < passing
        estimates.append(corrected_pass_rate(rng.normal(gap * human), np.arange(n), human[:n], rng=rng))
    assert_covers(estimates, passing, f"pass rate {passing}, {n} labels, scores {gap} apart")


def test_a_useless_judge_costs_no_width():
    rng, n, widths = np.random.default_rng(0), 60, []
    for _ in range(200):
        found = corrected_pass_rate(rng.integers(3, size=2000) / 2, np.arange(n), rng.random(n) < 0.7, rng=rng)
        widths.append(found.high - found.low)
    wilson = [np.ptp(binomtest(passes, n).proportion_ci(method="wilson")) for passes in range(n + 1)]
    assert np.mean(widths) < 1.02 * binom.pmf(range(n + 1), n, 0.7) @ wilson


def test_labels_from_one_group_say_little():
    scores, human = np.tile([1.0, 5.0], 100), np.arange(40) % 4 > 0
    population = Design.of(200, groups=np.arange(200) // 40)
    found = corrected_pass_rate(scores, np.arange(40), human, population=population, rng=np.random.default_rng(0))
    assert found.low < 0.25 < 0.95 < found.high


def test_the_names_of_groups_do_not_move_the_interval():
    rng = np.random.default_rng(0)
    scores, groups = rng.integers(1, 6, 300).astype(float), rng.integers(40, size=300)
    human = scores[:100] + rng.normal(size=100) > 2.5
    first, second = (
        corrected_pass_rate(
            scores, np.arange(100), human, population=Design.of(300, groups=names), rng=np.random.default_rng(0)
        )
        for names in (groups, -groups)
    )
    assert first == second
