import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from kappaloop.calibration.design import Design
from kappaloop.calibration.evidence import Observations, measure
from kappaloop.calibration.threshold import FOLDS, assign_folds, fit_threshold


def evidence(scores, human):
    observations = Observations(
        scores=scores,
        human=human.astype(float),
        at_pass_level=scores >= 0.5,
        pass_level=None,
        population=Design.of(len(scores)),
    )
    return measure(observations, rng=np.random.default_rng(0))


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 0.1, 0.25, 1 / 3, 1, 2, 5]), st.booleans(), st.integers(1, 5)),
        min_size=2,
        max_size=25,
    )
)
def test_no_threshold_beats_the_fitted_one(items):
    scores, human, weights = np.array(items, dtype=float).T
    assume(len(set(scores)) > 1 and len(set(human)) > 1)

    def kappa_at(threshold):
        return cohen_kappa_score(human == 1, scores >= threshold, sample_weight=weights)

    best = max(map(kappa_at, np.unique(scores)[1:]))
    assert kappa_at(fit_threshold(scores, human == 1, weights)) == pytest.approx(best, abs=1e-9)


def test_the_rubrics_own_level_is_kept_where_the_labels_allow_it():
    scores, human = np.array([1.0, 1, 5, 5]), np.array([False, False, True, True])
    assert fit_threshold(scores, human, np.ones(4)) == 3
    assert fit_threshold(scores, human, np.ones(4), prefer=4) == 4


def test_cross_fitting_removes_the_gain_that_noise_seems_to_give():
    rng = np.random.default_rng(0)
    found = [evidence(rng.random(40), rng.random(40) < 0.5) for _ in range(60)]
    assert np.mean([each.kappa_in_sample.value for each in found]) > 0.12
    assert abs(np.mean([each.kappa.value for each in found])) < 0.05


def test_the_order_of_rows_moves_nothing():
    rng = np.random.default_rng(0)
    scores, order = rng.random(50).round(1), rng.permutation(50)
    human = rng.random(50) < scores
    assert evidence(scores, human) == evidence(scores[order], human[order])


def test_a_group_stays_within_one_fold():
    groups = np.arange(100) % 20
    folds = assign_folds(Design.of(100, groups=groups), rng=np.random.default_rng(0))
    assert len(set(zip(groups, folds, strict=True))) == 20
    assert np.bincount(folds).tolist() == [20] * FOLDS
