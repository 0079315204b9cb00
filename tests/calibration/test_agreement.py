import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score, recall_score

from kappaloop.calibration.agreement import cohen_kappa, kappa_difference, rates
from kappaloop.calibration.design import Design
from tests.support.coverage import assert_covers, kappa_of

SCALE = [1, 2, 3, 4, 5]
RATINGS = st.lists(
    st.tuples(st.sampled_from(SCALE), st.sampled_from(SCALE), st.integers(1, 9)), min_size=2, max_size=40
)


def kappa(first, second, **options):
    return cohen_kappa(first, second, scale=SCALE, rng=np.random.default_rng(0), **options)


@given(RATINGS, st.sampled_from([None, "linear", "quadratic"]))
def test_kappa_equals_scikit_learns_and_is_symmetric(ratings, weights):
    first, second, sample_weight = np.array(ratings).T
    assume(len({*first, *second}) > 1)
    design = Design.of(len(first), weights=sample_weight)
    expected = cohen_kappa_score(first, second, labels=SCALE, weights=weights, sample_weight=sample_weight)
    estimate = kappa(first, second, weights=weights, design=design)
    assert estimate.value == pytest.approx(expected, abs=1e-9)
    assert kappa(second, first, weights=weights, design=design).value == pytest.approx(expected, abs=1e-9)
    assert estimate.low <= estimate.value <= estimate.high <= 1


def test_perfect_agreement_on_few_items_is_not_certain():
    assert kappa([1, 5] * 3, [1, 5] * 3).low < 0.6


def test_weighted_rates_equal_scikit_learns():
    rng = np.random.default_rng(0)
    human, judge, weights = rng.random(80) < 0.7, rng.random(80) < 0.6, rng.integers(1, 9, 80)
    found = rates(human, judge, design=Design.of(80, weights=weights), rng=rng)
    assert found.tpr.value == pytest.approx(recall_score(human, judge, sample_weight=weights))
    assert found.tnr.value == pytest.approx(recall_score(~human, ~judge, sample_weight=weights))


@pytest.mark.parametrize(("n", "passing", "extra_errors"), [(40, 0.6, 0.1), (60, 0.85, 0.0), (200, 0.85, 0.05)])
def test_a_paired_difference_of_kappas_matches_scikit_learn_and_covers(n, passing, extra_errors):
    """The second judge makes most of the first one's errors, and some of its own."""
    rng, estimates = np.random.default_rng(0), []
    for _ in range(400):
        human, luck = rng.random(n) < passing, rng.random(n)
        first, second = human ^ (luck < 0.1), human ^ ((luck > 0.02) & (luck < 0.12 + extra_errors))
        estimates.append(kappa_difference(human, first, second, rng=rng))
    assert estimates[-1].value == pytest.approx(cohen_kappa_score(human, second) - cohen_kappa_score(human, first))
    right = 0.9 - extra_errors
    assert_covers(estimates, kappa_of(passing, right, right) - kappa_of(passing, 0.9, 0.9), "kappa difference")
