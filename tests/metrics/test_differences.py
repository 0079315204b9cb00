"""The test of a difference between two sets of runs."""

import numpy as np
import pytest
from scipy.stats import chi2, chi2_contingency

from kappaloop.calibration.bias import holm
from kappaloop.metrics.differences import Entries, change_between


def entries(values, groups=None):
    values = np.asarray(values, dtype=float)
    return Entries(values, np.ones(len(values)), -1 - np.arange(len(values)) if groups is None else np.asarray(groups))


def test_unpaired_rates_get_pearsons_test():
    change = change_between(entries([1] * 30 + [0] * 20), entries([1] * 18 + [0] * 32))
    expected = chi2_contingency([[30, 20], [18, 32]], correction=False).pvalue
    assert change == (False, pytest.approx(expected))


def test_paired_rates_get_mcnemars_test():
    old, new = [0] * 12 + [1] * 3 + [1] * 40, [1] * 12 + [0] * 3 + [1] * 40
    change = change_between(entries(old, range(55)), entries(new, range(55)))
    assert change == (True, pytest.approx(chi2.sf((12 - 3) ** 2 / 15, 1)))


def test_many_runs_of_a_few_tasks_count_as_a_few():
    groups = np.repeat(range(3), 100)
    assert change_between(entries([0] * 300, groups), entries([1] * 300, groups)).p_value > 0.05
    assert change_between(entries([0] * 9, [0] * 9), entries([1] * 9)) is None
    assert change_between(entries([0.1] * 70), entries([0.1] * 900)).p_value == 1


def test_a_slow_tail_shows_in_the_high_quantile_and_not_in_the_median():
    old = np.linspace(1, 2, 400)
    new = np.where(old > 1.85, 60, old)
    assert change_between(entries(old), entries(new), 0.95) == (True, pytest.approx(0, abs=1e-6))
    assert change_between(entries(old), entries(new), 0.5).p_value > 0.5


@pytest.mark.slow
@pytest.mark.parametrize(("sizes", "runs_per_task"), [((30, 30), 1), ((500, 15), 1), ((400, 60), 1), ((25, 25), 4)])
def test_alike_versions_seldom_get_any_mark_among_twelve_metrics(sizes, runs_per_task):
    rng = np.random.default_rng(0)
    shapes = [lambda x: x > 0, lambda x: x > 1.7, np.exp, lambda x: np.exp(2 * x)] * 3

    def p_value(shape):
        tasks = rng.normal(size=max(sizes))
        sides = []
        for size in sizes:
            groups = np.repeat(range(size), runs_per_task)
            noise = rng.normal(size=len(groups))
            is_paired = runs_per_task > 1
            sides.append(
                entries(shape(0.8 * tasks[groups] + 0.6 * noise), groups) if is_paired else entries(shape(noise))
            )
        return change_between(*sides).p_value

    marked = np.mean([min(holm(list(map(p_value, shapes)))) < 0.05 for _ in range(300)])
    assert marked <= 0.05
